"""What a notebook shows. A name that looks like markup must stay text."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import weft

NAME = '<img src="x">&amp;'


class Parsed(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.tags: dict[str, dict[str, str | None]] = {}
        self.text = ""
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list) -> None:
        self.tags[tag] = dict(attrs)

    def handle_data(self, data: str) -> None:
        self.text += data


def assert_shows_the_name(page: str) -> None:
    parsed = Parsed(page)
    assert "img" not in parsed.tags
    assert NAME in parsed.text


X = weft.placeholder("x", "float32", [8])
Y = weft.compute(NAME, [8], lambda i: X[i] + 1)
ZEROS = np.zeros(8, np.float32)


@pytest.mark.parametrize(
    "subject", [Y, weft.auto_schedule(Y), weft.explain(weft.Schedule(Y)), weft.verify_results(Y, ZEROS, X, ZEROS)]
)
def test_names_stay_text(subject: object) -> None:
    assert_shows_the_name(subject._repr_html_())


def test_a_search_and_its_report(tmp_path: Path) -> None:
    def space(choose: weft.Choices) -> weft.Schedule:
        choose.one_of("name", [NAME])
        return weft.Schedule(Y)

    assert_shows_the_name(weft.tune(Y, X, space=space, log=tmp_path / "log")._repr_html_())
    report = weft.tuning_report([tmp_path / "log"])
    assert_shows_the_name(report)
    frame = Parsed(report._repr_html_())
    assert list(frame.tags) == ["iframe"]
    assert "sandbox" in frame.tags["iframe"]
    assert frame.tags["iframe"]["srcdoc"] == report


def test_plain_text(product: tuple) -> None:
    x, w, y, _, _ = product
    assert repr(x[1, 2] * 3) == "x[1, 2] * 3.0f"
    assert "x[i, k] * w[k, j]" in str(y)
    assert str(y) == weft.to_string([y])
    assert repr(weft.SizeHints(most=4)) == "SizeHints(least=0, typical=0, most=4)"
    assert repr(weft.Schedule(y)[y]) == "<Stage y with loops [i, j, k]>"
    assert repr(weft.auto_compile(y, [x, w])).endswith(" to [<Tensor y: float32[12, 20]>]>")
