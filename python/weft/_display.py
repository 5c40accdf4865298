"""How weft's objects appear in a notebook. All text passes through `escape`."""

from collections.abc import Callable, Iterable
from html import escape
from typing import Any

from weft import _core

MOST_LINES = 200
MOST_TRIALS = 10


class Page(str):
    """A whole HTML document. A notebook shows it in a frame, which keeps its styles to itself and runs no script."""

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self)}" style="width: 100%; height: 45em; border: 0"></iframe>'

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:  # noqa: ANN401 - IPython's printer
        printer.text(f"<an HTML page of {len(self)} characters>")


def _listing(subject: object) -> str:
    lines = str(subject).splitlines()
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"... and {len(lines) - MOST_LINES} more lines"]
    text = escape("\n".join(lines))
    return f'<pre style="white-space: pre; overflow-x: auto">{text}</pre>'


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _schedule(schedule: _core.Schedule) -> str:
    steps = f"<details><summary>The steps</summary>{_listing(schedule)}</details>"
    return _listing(_core.lower(schedule, target=schedule.target)) + steps


def _search(result: _core.TuneResult) -> str:
    trials = sorted(result.trials, key=lambda trial: -trial.speedup)
    rows = [_row("th", ["speed-up", "µs", "status", "choices"])]
    for trial in trials[:MOST_TRIALS]:
        times = [f"{trial.speedup:.2f}", f"{trial.seconds * 1e6:.1f}"] if trial.ok else ["", ""]
        choices = "; ".join(f"{choice.decision}: {choice.option}" for choice in trial.choices)
        rows.append(_row("td", [*times, f"{trial.status} {trial.message}".strip(), choices]))
    return (
        f"<p>The best schedule takes {result.seconds * 1e6:.1f} µs, and the default {result.default_seconds * 1e6:.1f}."
        f" The fastest {len(rows) - 1} of {len(trials)} trials:</p><table>{''.join(rows)}</table>"
    )


def install() -> None:
    displays: dict[type, Callable[[Any], str]] = {
        _core.Tensor: _listing,
        _core.Schedule: _schedule,
        _core.Explanation: _listing,
        _core.Verdict: _listing,
        _core.TuneResult: _search,
    }
    for kind, display in displays.items():
        setattr(kind, "_repr_html_", display)  # noqa: B010 - the stubs don't list it
