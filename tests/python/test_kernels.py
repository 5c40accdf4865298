import copy
import ctypes
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft


def test_verdicts(product: tuple) -> None:
    x, w, y, a, b = product
    verdict = weft.verify(weft.auto_compile(y, [x, w]), [a, b], exact=True)
    assert (bool(verdict), verdict.ok, verdict.outcome, verdict.checked) == (True, True, "right", 240)
    spoiled = a @ b
    spoiled[3, 4] += 1
    verdict = weft.verify_results([y], [spoiled], [x, w], [a, b])
    assert (bool(verdict), verdict.outcome, verdict.mismatches) == (False, weft.Verdict.Outcome.wrong, 1)
    assert "3, 4" in str(verdict)


def test_packing_and_profiling(product: tuple) -> None:
    x, w, y, a, b = product
    schedule = weft.Schedule(y)
    schedule[w].cache_read()
    schedule[x].cache_read()
    kernel = weft.compile(schedule, [x, w]).bind([b], keep_parameters=False)
    result = np.empty(y.shape, y.type)
    assert kernel.profile([a], [result])[-1].name == "y"
    assert_array_equal(result, a @ b)
    assert kernel.packed_bytes >= b.nbytes
    assert "loops" in [timing.name for timing in kernel.compile_times]
    assert weft.verify(kernel, [a]).outcome == "not_checked"


def test_the_cache_and_its_warnings(product: tuple, tmp_path: Path) -> None:
    x, w, y, a, b = product
    first, second = (weft.auto_compile(y, [x, w], cache=tmp_path / "cache") for _ in range(2))
    assert (first.is_from_cache, second.is_from_cache) == (False, True)
    assert_array_equal(second.run([a, b])[0], a @ b)

    (tmp_path / "file").touch()
    with pytest.warns(RuntimeWarning, match="file"):
        weft.auto_compile(y, [x, w], cache=tmp_path / "file")
    heard = []
    weft.auto_compile(y, [x, w], cache=tmp_path / "file", warn=heard.append)
    assert len(heard) == 1


def test_export_to_c(product: tuple, tmp_path: Path) -> None:
    x, w, y, a, b = product
    files = weft.export_kernel(weft.auto_schedule(y), [x, w], tmp_path / "dense", parameters=[b])
    assert sorted(files) == [tmp_path / "dense.h", tmp_path / "dense.o"]
    (tmp_path / "call.c").write_text("""
        #include "dense.h"
        int call(float* in, float* out) {
          DLTensor x = {in, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){12, 10}};
          DLTensor y = {out, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){12, 20}};
          dense_kernel* kernel;
          weft_error error;
          return dense_bind(&kernel, 0, &error) || dense_run(kernel, &x, &y, 0, &error);
        }""")
    subprocess.run(["cc", "-shared", "-fPIC", "call.c", "dense.o", "-o", "call.so"], cwd=tmp_path, check=True)
    result = np.empty(y.shape, y.type)
    assert ctypes.CDLL(tmp_path / "call.so").call(a.ctypes, result.ctypes) == 0
    assert_array_equal(result, a @ b)


@pytest.mark.parametrize("name", ["run", "compile", "auto_schedule", "verify", "interpret"])
def test_calls_release_the_gil(product: tuple, name: str) -> None:
    """Python is told never to switch threads by itself, so the other one can run only from inside the call."""
    x, w, y, a, b = product
    kernel = weft.auto_compile(y, [x, w])
    call = {
        "run": lambda: kernel.run([a, b]),
        "compile": lambda: weft.compile(weft.Schedule(y), [x, w]),
        "auto_schedule": lambda: weft.auto_schedule(y),
        "verify": lambda: weft.verify(kernel, [a, b]),
        "interpret": lambda: weft.interpret(y, [x, w], [a, b]),
    }[name]
    call()
    gate, ran = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.release()
        assert any(call() and ran for _ in range(1_000_000 if name == "run" else 1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_threads_share_a_kernel(double: weft.Kernel) -> None:
    arrays = [np.full((3, size), size, np.float32) for size in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for array, (result,) in zip(arrays, pool.map(double.run, arrays), strict=True):
            assert_array_equal(result, 2 * array)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(run_python: Callable[..., str], method: str) -> None:
    program = """
        import multiprocessing, sys, warnings
        import numpy as np
        import weft

        def kernel_for(factor):
            x = weft.placeholder("x", "int32", [4096])
            y = weft.compute("y", [4096], lambda i: factor * x[i])
            schedule = weft.Schedule(y)
            schedule[y].parallel(schedule[y].axes[0])
            return weft.compile(schedule, x)

        ones, inherited = np.ones(4096, np.int32), kernel_for(10)

        def work(factor):
            kernel = kernel_for(factor)
            trials = weft.tune(kernel.outputs, kernel.inputs, trials=1).trials
            return int(kernel.run(inherited.run(ones))[0].sum()), weft.verify(kernel, ones), trials[0]

        if __name__ == "__main__":
            warnings.simplefilter("ignore", DeprecationWarning)  # about forking a process with threads
            inherited.run(ones)
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                print([(total, verdict.ok, trial.ok) for total, verdict, trial in pool.map(work, [1, 2])])
                try:
                    pool.apply(kernel_for, [0.5])
                except weft.DefinitionError:
                    print("refused")
    """
    assert run_python(program, method) == "[(40960, True, True), (81920, True, True)]\nrefused\n"


def test_objects_may_last_until_the_process_ends(run_python: Callable[..., str]) -> None:
    program = """
        import sys
        import numpy as np
        import weft

        w = weft.parameter("w", "int64", [2])
        stage = weft.Schedule(weft.compute("y", [2], lambda i: w[i] + 1)).stages[-1]
        kernel = weft.auto_compile(weft.compute("y", [2], lambda i: w[i] + 1), w).bind(np.array([1, 2]))
        sys.cycle = [stage, kernel, kernel.run([])]
        sys.cycle.append(sys.cycle)
        print(sys.cycle[2][0], "torch" in sys.modules)
    """
    assert run_python(program) == "[2 3] False\n"


def test_a_process_may_end_while_a_daemon_thread_is_in_a_call(run_python: Callable[..., str]) -> None:
    program = """
        import threading
        import numpy as np
        import weft

        x = weft.placeholder("x", "float32", (100, 100))
        kernel, has_run = weft.auto_compile(weft.matmul(x, x), x), threading.Event()

        def serve():
            while kernel.run(np.ones(x.shape, x.type)):
                has_run.set()

        threading.Thread(target=serve, daemon=True).start()
        print(has_run.wait())
    """
    assert run_python(program) == "True\n"


def test_copies_share_what_is_immutable(double: weft.Kernel) -> None:
    held = [double, double.inputs[0], double.inputs[0].shape[0]]
    assert all(copied is original for copied, original in zip(copy.deepcopy(held), held, strict=True))


def test_scratch_holds_a_temporary(double: weft.Kernel) -> None:
    (y,) = double.outputs
    kernel = weft.compile(weft.Schedule(weft.compute("z", y.shape, lambda i, j: y[i, j] + 1)), double.inputs)
    assert 4_000_000 <= kernel.scratch_bytes(np.zeros((1000, 1000), np.float32)) < 5_000_000
