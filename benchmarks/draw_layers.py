"""Prints twenty workload lines with awkward shapes, drawn from a seed: a check on layers that nobody tuned for."""

import argparse
import json
import math
from random import Random
from typing import Any

Line = dict[str, Any]

SIZES = [7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 47, 53, 61, 71, 97]
CHANNELS = [3, 13, 19, 24, 35, 45, 51, 67, 80, 99, 129, 160, 193, 255]
BATCHES = [1, 1, 2, 3, 4]
KERNELS = [[3, 3], [5, 5], [1, 7], [1, 1], [3, 3], [7, 1]]
MULTIPLY_ADDS = (2e7, 1e9)  # from a fraction of a millisecond to tens of them


def activation(random: Random, channels: int) -> list[int]:
    return [random.choice(BATCHES), channels, random.choice(SIZES), random.choice(SIZES)]


def window(kernel: list[int], stride: int) -> Line:
    return {"strides": [stride, stride], "pads": [(size - 1) // 2 for size in kernel] * 2}


def dense(random: Random, op: str, kernel: list[int], stride: int) -> Line:
    while True:
        x, out = activation(random, random.choice(CHANNELS)), random.choice(CHANNELS)
        work = math.prod(x) * out * math.prod(kernel) / (stride**2 if op == "Conv" else 1)
        if MULTIPLY_ADDS[0] <= work <= MULTIPLY_ADDS[1]:
            weights = [out, x[1]] if op == "Conv" else [x[1], out]
            return {"op": op, "inputs": [x, weights + kernel, [out]], "attrs": window(kernel, stride)}


def depthwise(random: Random) -> Line:
    x, kernel = activation(random, random.choice(CHANNELS[4:])), [random.choice([3, 5])] * 2
    attributes = window(kernel, random.choice([1, 2])) | {"group": x[1]}
    return {"op": "Conv", "inputs": [x, [x[1], 1, *kernel], [x[1]]], "attrs": attributes}


def pool(random: Random) -> Line:
    x, kernel = activation(random, random.choice(CHANNELS[4:])), [random.choice([2, 3, 5])] * 2
    return {"op": "MaxPool", "inputs": [x], "attrs": window(kernel, random.choice([1, 2])) | {"kernel_shape": kernel}}


def col2im(random: Random) -> Line:
    batch, channels, *image = activation(random, random.choice(CHANNELS[1:7]))
    size, stride = random.choice([3, 5]), random.choice([1, 2])
    blocks = math.prod((extent - 1) // stride + 1 for extent in image)
    attributes = window([size, size], stride) | {"image_shape": image, "block_shape": [size, size]}
    return {"op": "Col2Im", "inputs": [[batch, channels * size * size, blocks]], "attrs": attributes}


def matmul(random: Random) -> Line:
    rows, depth, columns = (random.randrange(101, 800, 2) for _ in range(3))
    return {"op": "MatMul", "inputs": [[rows, depth], [depth, columns]], "attrs": {}}


def draw(seed: int) -> list[Line]:
    random = Random(seed)
    lines = [dense(random, "Conv", kernel, random.choice([1, 1, 1, 2])) for kernel in KERNELS * 2]
    lines += [depthwise(random) for _ in range(2)]
    lines += [
        dense(random, "ConvTranspose", [random.choice([2, 3, 4, 5])] * 2, random.choice([2, 3])) for _ in range(2)
    ]
    lines += [pool(random), pool(random), col2im(random), matmul(random)]
    return [{"name": f"{number:02}.{line['op']}", **line} for number, line in enumerate(lines)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    for line in draw(parser.parse_args().seed):
        print(json.dumps(line))


if __name__ == "__main__":
    main()
