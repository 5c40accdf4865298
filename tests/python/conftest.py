import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import weft


class Product(NamedTuple):
    x: weft.Tensor
    w: weft.Tensor
    y: weft.Tensor
    a: np.ndarray
    b: np.ndarray


@pytest.fixture(scope="session")
def root() -> Path:
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def product() -> Product:
    """y = x @ w, and whole numbers a and b for them, on which the arithmetic is exact."""
    x, w = weft.placeholder("x", "float32", (12, 10)), weft.parameter("w", "float32", (10, 20))
    k = weft.reduce_axis("k", 10)
    y = weft.compute("y", (12, 20), lambda i, j: weft.sum(x[i, k] * w[k, j], [k]))
    a, b = (np.random.default_rng(seed).integers(-4, 5, t.shape).astype(t.type) for seed, t in enumerate([x, w]))
    return Product(x, w, y, a, b)


@pytest.fixture(scope="session")
def double() -> weft.Kernel:
    """Doubles a float32 matrix of any size."""
    x = weft.placeholder("x", "float32", (weft.size_var("m"), weft.size_var("n")))
    return weft.compile(weft.Schedule([weft.compute("y", x.shape, lambda i, j: 2 * x[i, j])]), [x])


@pytest.fixture
def run_python(tmp_path: Path) -> Callable[..., str]:
    """Runs a program in a process of its own, which must end well and quietly. Returns what it printed."""

    def run(program: str, *arguments: str) -> str:
        (tmp_path / "program.py").write_text(textwrap.dedent(program))
        done = subprocess.run([sys.executable, "program.py", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
