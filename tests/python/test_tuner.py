import json
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import weft


def space_of(y: weft.Tensor) -> Callable[[weft.Choices], weft.Schedule]:
    """Four candidates, of which two are illegal."""

    def space(choose: weft.Choices) -> weft.Schedule:
        schedule = weft.Schedule(y)
        stage = schedule[y]
        stage.reorder(choose.order("loops", stage.axes))
        stage.parallel({"rows": stage.axes[0], "terms": stage.reduce_axes[0]}[choose.one_of("by", ["rows", "terms"])])
        choose.predict(0.25)
        return schedule

    return space


def test_a_space_written_in_python(product: tuple, tmp_path: Path) -> None:
    x, w, y, a, b = product
    heard, log = [], tmp_path / "log.jsonl"
    result = weft.tune(
        y, [x, w], [a, b], space=space_of(y), strategy=weft.exhaustive_search(), log=log, on_trial=heard.append
    )
    assert heard == result.trials
    assert [([choice.option for choice in trial.choices], trial.ok) for trial in heard] == [
        (["i", "rows"], True),
        (["i", "terms"], False),
        (["j", "rows"], True),
        (["j", "terms"], False),
    ]
    assert (heard[0].predicted_seconds, heard[1].status) == (0.25, weft.Trial.Status.refused)
    assert "rfactor" in heard[1].message
    assert weft.best_schedule(y, log).to_json() == result.best.to_json()
    assert result.best is result.best
    for schedule in (result.best, weft.Schedule.from_json(y, heard[2].schedule)):
        assert_array_equal(weft.compile(schedule, [x, w]).run([a, b])[0], a @ b)


class Last(weft.Strategy):
    """Takes the last option of each decision, once."""

    def __init__(self) -> None:
        self.offered: dict[str, list] = {}
        self.trials: list[weft.Trial] = []

    def start(self) -> bool:
        return not self.trials

    def choose(self, decision: str, options: Sequence[weft.Option]) -> int:
        self.offered[decision] = [(option.description, option.features) for option in options]
        return len(options) - 1

    def learn(self, trial: weft.Trial) -> None:
        self.trials.append(trial)


def test_a_strategy_written_in_python(product: tuple, tmp_path: Path) -> None:
    x, w, y, _, _ = product
    strategy, kept, answers = Last(), [], []

    def space(choose: weft.Choices) -> weft.Schedule:
        kept.append(choose)
        answers.append(choose.factor("factor", 6, 4))
        answers.append(choose.one_of("number", (8, 16)))
        answers.append(choose.one_of("function", [lambda: 1, lambda: 2])())
        answers.append(choose.decide("own", [weft.Option("only", 1e-3, [5])]))
        return weft.auto_space(y)(choose)

    weft.tune(y, [x, w], space=space, strategy=strategy, log=tmp_path / "log")
    assert answers == [4, 16, 2, 0]
    assert list(strategy.offered.values())[:4] == [
        [("1", [1]), ("2", [2]), ("3", [3]), ("4", [4])],
        [("8", [8]), ("16", [16])],
        [("#0", []), ("#1", [])],
        [("only", [5])],
    ]
    assert len(strategy.offered) > 4
    assert [trial.ok for trial in strategy.trials] == [True]
    assert json.loads((tmp_path / "log").read_text().splitlines()[0])["strategy"] == "Last"
    with pytest.raises(weft.Error, match="finished"):
        kept[0].factor("late", 8)


def test_a_built_in_strategy_can_be_driven_by_hand() -> None:
    strategy, options, picks = weft.exhaustive_search(), [weft.Option("a"), weft.Option("b")], []
    while strategy.start():
        picks.append((strategy.choose("first", options), strategy.choose("second", options)))
        strategy.learn(weft.Trial())
    assert picks == [(0, 0), (0, 1), (1, 0), (1, 1)]
    with pytest.raises(weft.Error, match=r"needs a start\(\)"):
        strategy.choose("first", options)


@pytest.mark.parametrize("make", [weft.random_search, weft.guided_search])
def test_stop_ends_a_search(product: tuple, make: Callable[[int], weft.Strategy]) -> None:
    x, w, y, _, _ = product
    heard = []
    result = weft.tune(y, [x, w], strategy=make(3), trials=99, on_trial=heard.append, stop=lambda: len(heard) == 2)
    assert len(result.trials) == 2


def has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def test_ctrl_c_ends_a_search_and_leaves_its_log(product: tuple, tmp_path: Path) -> None:
    """No Python code runs during this search, so only the tuner can notice the signal."""
    x, w, y, a, b = product
    log, had_children = tmp_path / "log", has_children()
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            weft.tune(y, [x, w], trials=10_000, log=log)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert {json.loads(line)["kind"] for line in log.read_text().splitlines()} <= {"start", "trial"}
    assert has_children() == had_children
    assert_array_equal(weft.compile(weft.tune(y, [x, w], trials=1, log=log).best, [x, w]).run([a, b])[0], a @ b)


class Answering(weft.Strategy):
    def __init__(self, answer: object) -> None:
        self.answer = answer

    def choose(self, decision: str, options: Sequence[weft.Option]) -> object:
        return self.answer


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"space": lambda choose: 1 / 0}, ZeroDivisionError, "division"),
        ({"space": lambda choose: None}, TypeError, "return a Schedule, but got None"),
        ({"space": lambda choose: choose.one_of("empty", [])}, weft.Error, "'empty' has no options"),
        ({"space": 3}, TypeError, "a space"),
        ({"strategy": Answering(-1)}, weft.Error, "answered -1"),
        ({"strategy": Answering(10**6)}, weft.Error, "picked option 1000000"),
        ({"strategy": Last}, TypeError, "an instance"),
        ({"strategy": "random"}, TypeError, "Strategy.*but got str"),
        ({"on_trial": lambda trial: [][0]}, IndexError, "list"),
        ({"seconds": -1}, weft.Error, "negative"),
    ],
)
def test_errors_end_a_search(product: tuple, options: dict, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message):
        weft.tune(product.y, [product.x, product.w], trials=1, **options)
