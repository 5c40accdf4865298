"""Prints seeded transposed convolutions as workload lines, with the answers that Paddle's CPU kernels give.

paddle.jsonl is the output of `python record_paddle.py 80`, with the paddlepaddle wheel installed.
"""

import json
import random
import sys
from typing import Any

import numpy as np
import numpy.typing as npt
import paddle

Case = dict[str, Any]


def run(case: Case) -> npt.NDArray[Any]:
    attrs = case["attrs"]
    x, w = (
        paddle.to_tensor(np.array(data, case.get("dtype", "float32")).reshape(shape))
        for data, shape in zip(case["data"], case["inputs"], strict=True)
    )
    kernel = getattr(paddle._C_ops, case["op"].removeprefix("paddle."))
    result = kernel(
        x,
        w,
        attrs.get("strides", [1, 1]),
        attrs.get("paddings", [0, 0]),
        attrs.get("output_padding", []),
        attrs.get("output_size", []),
        attrs.get("padding_algorithm", "EXPLICIT"),
        attrs.get("groups", 1),
        attrs.get("dilations", [1, 1]),
        attrs.get("data_format", "NCHW"),
    )
    return np.asarray(result.numpy())


def draw(rng: random.Random, number: int) -> Case:
    def pair(low: int, high: int) -> list[int]:
        return [rng.randint(low, high) for _ in range(2)]

    depthwise = rng.random() < 0.3
    groups = rng.randint(1, 3)
    channels = groups * (1 if depthwise else rng.randint(1, 2))
    size, strides, dilations = pair(1, 4), pair(1, 3), pair(1, 2)
    attrs: Case = {
        "strides": strides,
        "dilations": dilations,
        "groups": groups,
        "paddings": [rng.choice([0, 0, 1, 2]) for _ in range(rng.choice([2, 4]))],
        "padding_algorithm": rng.choice(["EXPLICIT", "EXPLICIT", "SAME", "VALID"]),
        "data_format": rng.choice(["NCHW", "NHWC"]),
    }
    if rng.random() < 0.4:
        attrs["output_padding"] = [rng.randrange(max(s, d)) for s, d in zip(strides, dilations, strict=True)]
    x = [1, channels, *size] if attrs["data_format"] == "NCHW" else [1, *size, channels]
    inputs = [x, [channels, 1 if depthwise else rng.randint(1, 2), *pair(1, 4)]]
    return {
        "name": f"recorded.{number}",
        "op": "paddle.depthwise_conv2d_transpose" if depthwise else "paddle.conv2d_transpose",
        "inputs": inputs,
        "attrs": attrs,
        "dtype": rng.choice(["float32", "float64"]),
        "data": [[rng.randint(-4, 4) for _ in range(int(np.prod(shape)))] for shape in inputs],
    }


def record(rng: random.Random, number: int) -> Case:
    """A case with its answer or, where Paddle refuses it, with a word for the attribute at fault."""
    case = draw(rng, number)
    try:
        y = run(case)
        if y.size > 0 and rng.random() < 0.3:
            plane = y.shape[2:] if case["attrs"]["data_format"] == "NCHW" else y.shape[1:3]
            case["attrs"]["output_size"] = [extent + rng.choice([0, 0, 1]) for extent in plane]
            y = run(case)
    except (ValueError, RuntimeError, OSError):
        return case | {"error": "output_size" if "output_size" in case["attrs"] else "pad"}
    if y.size == 0:
        return case | {"error": "pad"}
    return case | {"expect": [{"shape": y.shape, "data": [int(value) for value in y.flat]}]}


if __name__ == "__main__":
    generator = random.Random(1)
    for index in range(int(sys.argv[1])):
        print(json.dumps(record(generator, index), separators=(",", ":")), flush=True)
