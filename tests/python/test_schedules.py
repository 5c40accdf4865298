import copy
import gc
import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft


def names(items: list) -> list[str]:
    return [item.name for item in items]


def test_loop_steps_are_saved_and_replayed(product: tuple) -> None:
    x, w, y, a, b = product
    schedule = weft.Schedule([y])
    stage = schedule[y]
    (k,) = stage.reduce_axes
    io, jo, ii, ji = stage.tile(*stage.axes, 5, 8)
    ko, ki = stage.split(k, 4)
    tiles = stage.fuse(io, jo)
    stage.reorder([tiles, ko, ki, ii, ji]).unroll(ii).vectorize(ji).parallel(tiles).prefetch(schedule[x], ko)
    assert names(stage.loops) == ["i.outer.j.outer", "k.outer", "k.inner", "i.inner", "j.inner"]

    replayed = weft.Schedule.from_json([y], schedule.to_json())
    assert str(replayed) == schedule.to_cpp()
    for word in ("parallel", "unrolled", "vectorized"):
        assert word in weft.lower(replayed)
    assert_array_equal(weft.compile(replayed, [x, w]).run([a, b])[0], a @ b)


def test_steps_that_add_stages(product: tuple) -> None:
    x, w, y, a, b = product
    schedule = weft.Schedule(y)
    packed = schedule[w].cache_read()
    assert [axis.extent for axis in packed.transform_layout(lambda k, j: [j // 8, k, j % 8])] == [3, 10, 8]
    sums = schedule[y].cache_write()
    rows = sums.reindex(schedule[x])
    partial = sums.rfactor(sums.split(sums.reduce_axes[0], 2)[1])
    sums.compute_at(schedule[y], schedule[y].axes[0]).compute_root()
    assert set(schedule.stages) == {schedule[x], schedule[w], packed, rows, partial, sums, schedule[y]}
    assert schedule.stage(partial.id) == partial != sums
    assert_array_equal(weft.compile(schedule, [x, w]).run([a, b])[0], a @ b)


@pytest.mark.parametrize(
    ("place", "step"),
    [
        (lambda p, y, outer, inner: p.compute_inline(), "compute_inline"),
        (lambda p, y, outer, inner: p.compute_at(y, inner).store_at(y, outer), "store_at"),
        (lambda p, y, outer, inner: p.compute_at(y, outer).store_root(), "store_root"),
    ],
)
def test_placements(place: Callable, step: str) -> None:
    x = weft.placeholder("x", "int32", [21])
    p = weft.compute("p", [21], lambda i: x[i] * x[i])
    y = weft.compute("y", [20], lambda i: p[i + 1] - p[i])
    schedule = weft.Schedule(y)
    place(schedule[p], schedule[y], *schedule[y].split(schedule[y].axes[0], 8))
    assert step in str(schedule)
    assert weft.compile(schedule, x).run(np.arange(21, dtype=np.int32))[0].tolist() == list(range(1, 41, 2))


def test_alternatives_rewrites_and_shared_loops() -> None:
    x, k = weft.placeholder("x", int, [3]), weft.reduce_axis("k", 3)
    shifted = weft.Alternative("shift", weft.compute("shifted", [3], lambda i: x[i] << 1))
    twice = weft.with_alternative(weft.compute("twice", [3], lambda i: x[i] + x[i]), shifted)
    total = weft.compute("total", [3], lambda i: weft.sum(x[k], k))
    assert weft.alternative_names(twice) == ["shift"]
    assert weft.alternative_named(twice, "shift").formula == shifted.formula
    schedule = weft.Schedule([twice, total])
    schedule[twice].use_alternative("shift")
    schedule[total].rewrite("write_out").compute_with(schedule[twice], schedule[twice].axes[0])
    assert weft.lower(schedule).count("for ") == 1
    assert [y.tolist() for y in weft.compile(schedule, x).run(np.array([1, 2, 4]))] == [[2, 4, 8], [7, 7, 7]]


def test_a_refused_step_changes_nothing(product: tuple) -> None:
    schedule = weft.Schedule(product.y)
    stage, before = schedule[product.y], schedule.to_json()
    with pytest.raises(weft.ScheduleError, match="rfactor"):
        stage.parallel(stage.reduce_axes[0])
    with pytest.raises(TypeError, match=r"schedule\[tensor\], but got Tensor"):
        stage.compute_at(product.y, stage.axes[0])
    with pytest.raises(TypeError, match="an axis, but got str"):
        stage.vectorize("j")
    copy.copy(schedule)[product.y].unroll(stage.axes[0])
    assert schedule.to_json() == before


def test_a_stage_keeps_its_schedule(product: tuple) -> None:
    stages = [weft.Schedule(product.y)[product.y].cache_write(), weft.auto_schedule(product.y).stages[-1]]
    gc.collect()
    assert stages[1].name == "y"
    assert [axis.extent for axis in stages[0].split(stages[0].axes[0], 4)] == [3, 4]


def test_explain_counts_a_plain_product() -> None:
    x = weft.placeholder("x", "float32", (weft.size_var("n"), 5))
    y = weft.matmul(x, weft.placeholder("w", "float32", (5, 7)), name="y")
    explanation = weft.explain(weft.Schedule(y), sizes={"n": 3})
    (stage,) = explanation.stages
    assert (stage.name, stage.elements, stage.work, stage.in_vectors, explanation.sizes) == ("y", 21, 105, 0, {"n": 3})


def test_targets(product: tuple) -> None:
    arm = weft.target_named("cortex-a53").replace(threads=3)
    schedule = weft.auto_schedule(product.y, target=arm)
    assert schedule.target == arm == pickle.loads(pickle.dumps(arm)) != weft.Target.host()
    assert (arm.triple[:7], arm.vector_bytes, arm.threads) == ("aarch64", 16, 3)
    assert "fmla" in weft.lower(schedule, target=arm, after="asm")
    assert weft.pass_names()[0] == "loops"
    assert weft.host_can_run(weft.Target.host())


@pytest.mark.parametrize(
    "change", [{"vector_bytes": 0}, {"vector_bytes": 24}, {"threads": 0}, {"l2_bytes": 0}, {"core": weft.Core(0)}]
)
def test_an_impossible_target_is_refused(product: tuple, change: dict) -> None:
    with pytest.raises(weft.Error, match=next(iter(change))):
        weft.auto_schedule(product.y, target=weft.Target.host().replace(**change))


def test_a_machine_model(product: tuple, root: Path) -> None:
    model = weft.load_machine_model(root / "schedules/rules/model/512_bits.json")
    schedule, usual = weft.Schedule(product.y), weft.target_named("haswell")
    assert usual.model is None
    assert (
        weft.explain(schedule, target=usual.replace(model=model)).seconds
        != weft.explain(schedule, target=usual).seconds
    )


def test_the_thread_count_is_read_at_each_call(product: tuple) -> None:
    weft.set_thread_count(7)
    try:
        assert weft.thread_count() == weft.auto_schedule(product.y).target.threads == 7
    finally:
        weft.set_thread_count(0)
