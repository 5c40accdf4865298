import unittest
from xml.etree import ElementTree

from chart import draw_chart
from draw_layers import draw
from report import summarize
from sides import Json

RESULTS: list[Json] = [
    {"name": "a<b>&", "op": "Conv", "ratio": 8.0, "compile_ms": 10},
    {"name": "loss", "op": "Conv", "ratio": 0.5, "compile_ms": 20},
    {"name": "pool", "op": "MaxPool", "ratio": 2.0, "compile_ms": 40},
    {"name": "no peer", "op": "Col2Im", "ratio": None, "compile_ms": 90},
]


class ReportTest(unittest.TestCase):
    def test_summary_takes_geometric_means_of_the_cases_with_a_peer(self) -> None:
        summary = summarize(RESULTS)
        self.assertEqual(list(summary["operators"]), ["Conv", "MaxPool"])
        self.assertAlmostEqual(summary["operators"]["Conv"], 2)
        self.assertAlmostEqual(summary["all"], 2)
        self.assertEqual(summary["worst"], {"name": "loss", "ratio": 0.5})
        self.assertEqual(summary["compile_ms"], {"median": 30, "max": 90})

    def test_chart_keeps_names_as_text_and_draws_losses_to_scale(self) -> None:
        machine = {"cpu": "CPU", "threads": 2, "avx2": False, "exact": False, "versions": {"weft": "0"}}
        chart = ElementTree.fromstring(draw_chart(RESULTS, summarize(RESULTS), machine))
        self.assertIn("a<b>&", [element.text for element in chart])
        win, loss, _ = (element.attrib for element in chart if element.get("class") in ("win", "loss"))
        self.assertAlmostEqual(float(win["width"]), 3 * float(loss["width"]))
        self.assertAlmostEqual(float(loss["x"]) + float(loss["width"]), float(win["x"]))

    def test_twenty_layers_are_seeded_and_at_least_half_dense_convolutions(self) -> None:
        lines = draw(5)
        self.assertEqual(len(lines), 20)
        self.assertEqual(lines, draw(5))
        self.assertNotEqual(lines, draw(6))
        self.assertGreaterEqual(sum(line["op"] == "Conv" and "group" not in line["attrs"] for line in lines), 10)


if __name__ == "__main__":
    unittest.main()
