"""The operator cases of the C++ tests, whose values are other frameworks', by name and through each function."""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401 - it gives NumPy the name bfloat16
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weft

LINES = [
    line for file in sorted(Path(__file__).parents[1].glob("ops/cases/*.jsonl")) for line in weft.read_workloads(file)
]

FUNCTIONS = {
    "AveragePool": weft.average_pool,
    "Col2Im": weft.col2im,
    "Conv": weft.conv,
    "ConvTranspose": weft.conv_transpose,
    "GlobalAveragePool": weft.global_average_pool,
    "GlobalMaxPool": weft.global_max_pool,
    "MatMul": weft.matmul,
    "MaxPool": weft.max_pool,
    "im2col": weft.im2col,
    "paddle.conv2d_transpose": weft.paddle_conv2d_transpose,
    "paddle.depthwise_conv2d_transpose": weft.paddle_depthwise_conv2d_transpose,
    "tvm.conv2d_nchw": weft.tvm_conv2d_nchw,
}

# The frameworks' values of attributes that are enumerations here.
MEMBERS = {
    "auto_pad": {"NOTSET": "none", "VALID": "valid", "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"},
    "ceil_mode": [False, True],
    "count_include_pad": [False, True],
    "data_format": {"NCHW": "channels_first", "NHWC": "channels_last"},
    "padding_algorithm": {"EXPLICIT": "explicit_pads", "SAME": "same", "VALID": "valid"},
    "precision": {"float": "floating", "int16": "int16", "int31": "int31"},
    "storage_order": ["row_major", "column_major"],
}


def by_name(case: dict, inputs: list[weft.Tensor]) -> list[weft.Tensor]:
    options = {key: case[key] for key in ("attrs", "layout", "outputs") if key in case}
    return weft.call_operator(case["op"], inputs, **options).outputs


def by_function(case: dict, inputs: list[weft.Tensor]) -> list[weft.Tensor]:
    options = {"layout": case["layout"]} if "layout" in case else {}
    for key, value in case.get("attrs", {}).items():
        value = MEMBERS[key][value] if key in MEMBERS else value
        is_one_for_all = key in ("stride", "dilation") and isinstance(value, int)
        options[{"data_format": "layout", "image_shape": "image"}.get(key, key)] = [value] if is_one_for_all else value
    if case["op"].startswith("Conv"):
        options.pop("kernel_shape", None)
    if case.get("outputs") == 2:
        return [*weft.max_pool_with_indices(*inputs, **options)]
    return [FUNCTIONS[case["op"]](*inputs, **options)]


def check(case: dict, results: list[np.ndarray]) -> None:
    tolerance = 1e-3 if case.get("dtype") == "float16" else 1e-6
    for result, expected in zip(results, case["expect"], strict=True):
        wanted = np.array(expected["data"], float).reshape(expected["shape"]).astype(result.dtype)
        assert_allclose(result.astype(float), wanted.astype(float), rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.name)
def test_case(line: weft.WorkloadLine) -> None:
    case = json.loads(line.text)
    type_name = case.get("dtype", "float32")
    inputs = [weft.placeholder(f"x{place}", type_name, shape) for place, shape in enumerate(case["inputs"])]
    if "error" in case:
        with pytest.raises(weft.DefinitionError, match=case["error"]):
            by_name(case, inputs)
        return
    arrays = [
        np.array(data, float).astype(x.type).reshape(x.shape) for x, data in zip(inputs, case["data"], strict=True)
    ]
    check(case, weft.interpret(by_name(case, inputs), inputs, arrays))
    check(case, weft.compile(weft.Schedule(by_function(case, inputs)), inputs).run(arrays))
    workload = weft.build_workload(line)
    check(case, weft.interpret(workload.outputs, workload.inputs, arrays))


def test_there_are_cases_for_the_known_operators() -> None:
    assert len(LINES) > 300
    assert set(FUNCTIONS) <= set(weft.operator_names())


def test_einsum(product: tuple) -> None:
    x, w, _, a, b = product
    y = weft.einsum("ik,kj->ji", [x, w], name="mine")
    assert y.name == "mine"
    assert_array_equal(weft.interpret(y, [x, w], [a, b])[0], (a @ b).T)


def test_integer_convolution_with_one_zero_point() -> None:
    x, w = np.array([[[1, 200, 255]]], np.uint8), np.array([[[3, 250]]], np.uint8)
    zero = weft.constant("zero", np.uint8(128))
    y = weft.conv_integer(weft.constant("x", x), weft.constant("w", w), w_zero_point=zero)
    assert weft.interpret(y, [], [])[0].tolist() == [[[1 * -125 + 200 * 122, 200 * -125 + 255 * 122]]]


def test_pad_tuples() -> None:
    assert weft.get_pad_tuple("SAME", [3, 4]) == [1, 2, 1, 1]
    assert weft.get_pad_tuple1d(2, [3]) == [2, 2]
    assert weft.get_pad_tuple3d("VALID", [3, 3, 3]) == [0] * 6
    assert weft.get_pad_tuple_generic((1, 2), [3, 3]) == [1, 2, 1, 2]


def test_bad_options() -> None:
    x = weft.placeholder("x", "float32", (1, 1, 4))
    with pytest.raises(weft.Error, match="unknown Layout 'NHWC'; the names are channels_first, channels_last"):
        weft.max_pool(x, [2], layout="NHWC")
    with pytest.raises(TypeError, match="weft.Tensor.*but got ndarray"):
        weft.conv(x, np.ones((1, 1, 2), np.float32))
    with pytest.raises(TypeError, match="stride: list"):
        weft.conv(x, x, stride=[2])
