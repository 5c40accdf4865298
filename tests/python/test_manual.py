"""Runs the Python code of the manual. Each block sees the names of those before it."""

import importlib.util
import re
import shutil
from pathlib import Path

import pytest

import weft

MODEL = Path("/usr/share/libonnx-testdata/data/pytorch-converted/test_Conv2d/model.onnx")


def can_run(block: str) -> bool:
    if "torch" in block:
        return importlib.util.find_spec("torch") is not None
    return "import_onnx" not in block or (hasattr(weft, "import_onnx") and MODEL.exists())


@pytest.mark.parametrize("page", ["docs/python.md"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_page(page: str, root: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    if MODEL.exists():
        shutil.copy(MODEL, "model.onnx")
    text, names = (root / page).read_text(), {"__name__": "manual"}
    blocks = [block for block in re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S) if can_run(block[1])]
    assert blocks
    for block in blocks:
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], root / page, "exec"), names)


def test_no_page_installs_another_project(root: Path) -> None:
    """The name `weft` on the package index is somebody else's."""
    pages = [root / "README.md", *root.glob("docs/*.md")]
    assert [page.name for page in pages if re.search(r"pip3? install (-\S+ )*weft(?![-_\w])", page.read_text())] == []
