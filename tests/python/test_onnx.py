"""Models and values from ONNX's own test data."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft

DATA = Path("/usr/share/libonnx-testdata/data")

pytestmark = pytest.mark.skipif(
    not hasattr(weft, "import_onnx") or not DATA.exists(), reason="needs the importer and libonnx-testdata"
)


@pytest.mark.parametrize("case", ["pytorch-converted/test_Conv2d", "pytorch-converted/test_Linear", "node/test_lrn"])
def test_a_model(case: str) -> None:
    given, expected = (
        weft.read_tensor_proto(DATA / case / f"test_data_set_0/{end}_0.pb") for end in ("input", "output")
    )
    model = weft.import_onnx(DATA / case / "model.onnx", inputs=[given])
    layers, kernel = model.layers, weft.auto_compile(model.outputs, model.inputs).bind(model.parameters)
    del model
    result = np.empty_like(expected)
    stages = kernel.profile([given], [result])
    assert_allclose(result, expected, rtol=1e-4, atol=1e-6)
    times = weft.times_by_layer(layers, stages)
    assert times[0].op == layers[0].op
    assert sum(layer.seconds for layer in times) == pytest.approx(sum(stage.seconds for stage in stages))


def test_bad_models(tmp_path: Path) -> None:
    with pytest.raises(weft.Error, match="absent.onnx"):
        weft.import_onnx(tmp_path / "absent.onnx")
    model = DATA / "node/test_lrn/model.onnx"
    for options in ({"dimensions": {"length": 3}}, {"ranges": {"length": weft.SizeHints(1, most=8)}}):
        with pytest.raises(weft.Error, match="length"):
            weft.import_onnx(model, **options)
