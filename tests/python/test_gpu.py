"""Schedules for GPUs, on the emulator."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft


@pytest.fixture
def gpu() -> weft.Target:
    return weft.target_named("sm_90").replace(emulated=True)


def test_a_schedule_by_hand(gpu: weft.Target) -> None:
    x = weft.placeholder("x", "float32", (4, 64))
    row = weft.compute("row", x.shape, lambda b, i: 2 * x[b, i])
    y = weft.compute("y", x.shape, lambda b, i: row[b, 63 - i])
    schedule = weft.Schedule([y])
    block, thread = schedule[y].axes
    schedule[y].bind(block, "blocks").bind(thread, weft.GpuUnit.threads)
    schedule[row].compute_at(schedule[y], block).store_in("shared").bind(schedule[row].axes[1], "threads")

    (launch,) = weft.explain(schedule, target=gpu).launches
    assert (launch.blocks, launch.threads, launch.shared_bytes) == (4, 64, 256)
    data = np.arange(256, dtype="float32").reshape(4, 64)
    result = np.zeros_like(data)
    weft.compile(schedule, [x], target=gpu).run_on(0, [data], [result])
    assert_array_equal(result, 2 * data[:, ::-1])


def test_an_automatic_schedule_takes_strided_arrays(gpu: weft.Target, product: tuple) -> None:
    x, w, y, a, b = product
    assert gpu.is_gpu
    kernel = weft.auto_compile([y], [x, w], target=gpu)
    assert_array_equal(kernel.run([np.asfortranarray(a), b])[0], a @ b)


def test_an_array_on_a_gpu_is_told_the_stream(gpu: weft.Target) -> None:
    streams = []

    class OnGpu:
        def __dlpack_device__(self) -> tuple[int, int]:
            return 2, 0

        def __dlpack__(self, stream: int | None = None) -> object:
            streams.append(stream)
            return np.ones(2, np.float32).__dlpack__()

    x = weft.placeholder("x", "float32", (2,))
    kernel = weft.auto_compile([weft.compute("y", x.shape, lambda i: x[i])], [x], target=gpu)
    kernel.run([OnGpu()], [np.empty(2, np.float32)])
    kernel.run_on(0, [OnGpu()], [np.empty(2, np.float32)])
    assert streams == [1, -1]  # CUDA's default stream, and none
