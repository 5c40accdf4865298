"""The tuner's strategies, and the options that they choose among."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Protocol, runtime_checkable

from weft._core import Option, Trial


@runtime_checkable
class Strategy(Protocol):
    """Decides which candidates are tried. Derive from it, and define `choose`.

    For each candidate the tuner calls `start`, then `choose` for every decision that the space meets, then `learn`.
    """

    @property
    def name(self) -> str:
        """For the log and the report."""
        return type(self).__name__

    def start(self) -> bool:
        """Returns False to end the search."""
        return True

    @abstractmethod
    def choose(self, decision: str, options: Sequence[Option]) -> int:
        """Returns a place in `options`, which is not empty."""

    def learn(self, trial: Trial) -> None:
        """Hears what became of the candidate. One that was tried before has the earlier result."""
        return


def options_for(values: Sequence[object]) -> list[Option]:
    """What `Choices.one_of` offers. An address would differ from run to run, so such a value goes by its place."""
    numeric = [float(value) for value in values if isinstance(value, Real)]
    texts = [f"#{place}" if " at 0x" in str(value) else str(value) for place, value in enumerate(values)]
    return [Option(text, 0, [numeric[i]] if len(numeric) == len(values) else []) for i, text in enumerate(texts)]
