"""The benchmark's arithmetic and its writing, on timings that are easy to sum."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from chart import FASTER, SLOWER, chart_of
from figures import Peaks, peaks_of, ratios_of, row_of
from page import BEGIN, END, table_of, with_section
from random_layers import random_lines
from suites import BenchError, Machine, Problem, Side, Suite, Timings, read_suites

AVX2 = Machine("Some CPU", "avx2", 2)
PEAKS = Peaks({"f32": 100, "u8": 100, "bf16": 100}, {16: 40, 32: 10, 64: 20, 128: 5})
WIN = Problem("win", 3, 50, 16, Side("direct", 1), Side("onednn", 8))
LOSS = Problem("loss", 1, 0, 130, Side("direct", 52), Side("onednn", 26))
ALONE = Problem("alone", 1, 0, 16, Side("direct", 45))


def timings(*problems, name="suite", types="f32", target=None, against_f32=False):
    suite = Suite(name, (f"--dt={types}",), Path(), target)
    return Timings(suite, list(problems), against_f32)


def row(*problems, machine=AVX2, **options):
    return row_of(timings(*problems, **options), PEAKS, machine)


class Figures(unittest.TestCase):
    def test_only_the_ratio_of_totals_is_weighted(self):
        ratios = ratios_of([WIN, LOSS])
        self.assertAlmostEqual(ratios.weighted, (3 * 8 + 26) / (3 * 1 + 52))
        self.assertAlmostEqual(ratios.geometric_mean, 2)
        self.assertEqual((ratios.worst, ratios.worst_name), (0.5, "loss"))

    def test_a_problem_without_a_peer_counts_only_in_our_time(self):
        figures = row(WIN, ALONE)
        self.assertEqual((figures.seconds, figures.ratios.weighted), (48, 8))
        self.assertEqual(figures.notes, ("oneDNN ran 1 of 2",))
        self.assertIsNone(row(ALONE).ratios)

    def test_each_problem_is_held_to_the_peak_that_binds_it(self):
        figures = row(WIN, LOSS)
        self.assertAlmostEqual(figures.share, (3 * 50 / 100 + 130 / 5) / 55)
        self.assertEqual(figures.binding_peak, "bandwidth")
        self.assertEqual(row(WIN).binding_peak, "arithmetic")

    def test_a_smaller_buffer_is_never_taken_to_be_slower(self):
        rates = [PEAKS.bandwidth(size) for size in (1, 31, 32, 127, 128, 999)]
        self.assertEqual(rates, [40, 40, 20, 20, 5, 5])

    def test_direct_kernels_raise_the_peak_of_their_own_type(self):
        probes = ["flops 100", "read 16 7", "flops 90", "read 16 9"]
        winograd = replace(WIN, ours=Side("winograd", 0.1), peer=Side("onednn", 0.4))
        integer = replace(WIN, ours=Side("direct", 0.25))
        results = [timings(winograd), timings(integer, types="u8:s8:u8")]
        self.assertEqual(peaks_of(probes, []), Peaks({"f32": 100}, {16: 9}))
        self.assertEqual(peaks_of(probes, results).arithmetic, {"f32": 125, "u8": 200})
        results[1] = timings(WIN, types="bf16")
        self.assertEqual(peaks_of(probes, results).arithmetic["bf16"], 125)

    def test_a_target_is_met_missed_or_beyond_the_limit(self):
        self.assertEqual(row(WIN, target=8).verdict, "8x met")
        self.assertEqual(row(WIN, target=9).verdict, "9x missed")
        near_peak = replace(WIN, operations=95)
        self.assertEqual(row(near_peak, target=9).verdict, "9x at the limit")
        winograd = replace(near_peak, ours=Side("winograd", 1))
        self.assertEqual(row(winograd, target=9).verdict, "9x missed")

    def test_unequal_contests_have_a_lower_target_and_say_why(self):
        close = replace(WIN, peer=Side("other", 0.9))
        narrow = row(close, target=1, types="bf16", against_f32=True)
        self.assertEqual(narrow.verdict, "0.85x met")
        self.assertIn("against our f32", narrow.notes[0])
        self.assertEqual(row(close, target=1, types="u8").verdict, "0.85x met")
        vnni = replace(AVX2, instruction_set="avx2_vnni")
        self.assertEqual(row(close, machine=vnni, target=1, types="u8").verdict, "1x missed")


class Page(unittest.TestCase):
    def test_the_table_marks_losses_and_escapes_names(self):
        line = table_of([row(WIN, LOSS, name="a|b*")]).splitlines()[-1]
        cells = [cell.strip() for cell in line[1:-1].split(" | ")]
        ratios = ["**0.91x**", "2.00x", "**0.50x** loss"]
        self.assertEqual(cells, [r"a\|b\*", "55000.00", *ratios, "50% of bandwidth"])

    def test_a_section_replaces_its_namesake_and_nothing_else(self):
        page = f"## B\nbefore\n{BEGIN}\n{END}\nafter\n"
        for title, body in (
            ("B", "old"),
            ("B+", "other"),
            ("A", "first"),
            ("B", r"new \1"),
        ):
            page = with_section(page, title, body)
        inside = "## A\n\nfirst\n\n## B\n\nnew \\1\n\n## B+\n\nother"
        self.assertEqual(page, f"## B\nbefore\n{BEGIN}\n\n{inside}\n\n{END}\nafter\n")

    def test_a_page_without_both_markers_in_order_is_refused(self):
        for page in "", BEGIN, END, END + BEGIN:
            self.assertRaises(BenchError, with_section, page, "A", "body")

    def test_bars_leave_1x_on_a_logarithmic_scale(self):
        chart = ElementTree.fromstring(chart_of("CPU", "peer", [("<a&b>", 8), ("loss", 0.5)]))
        self.assertIn("<a&b>", [mark.text for mark in chart])
        (win_x, win_width), (loss_x, loss_width) = [
            (float(mark.get("x")), float(mark.get("width")))
            for mark in chart.findall("{*}rect")
            if mark.get("fill") in (FASTER, SLOWER)
        ]
        self.assertAlmostEqual(win_width, 3 * loss_width, delta=0.5)
        self.assertAlmostEqual(loss_x + loss_width, win_x, delta=0.5)


class SuiteFiles(unittest.TestCase):
    def test_rows_are_read_by_heading_and_mistakes_name_their_line(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "suites.tsv")
            text = "suite\ttarget\toptions\tbatch\na\t1.5\t--pool --mb=1\tin/pools\n"
            path.write_text(text)
            expected = Suite("a", ("--pool", "--mb=1"), Path(folder, "in/pools"), 1.5)
            self.assertEqual(read_suites(path), [expected])
            path.write_text(text + "b\t1\t--pool\n")
            self.assertRaisesRegex(BenchError, 'tsv:3: .*"batch"', read_suites, path)
            path.write_text(text + "a\t1\t--pool\tother\n")
            self.assertRaisesRegex(BenchError, 'tsv:3: .*"a" is taken', read_suites, path)


class RandomLayers(unittest.TestCase):
    def test_a_seed_gives_300_layers_of_its_own(self):
        def layers(seed):
            return {line for lines in random_lines(seed).values() for line in lines}

        self.assertEqual(len(layers(1)), 300)
        self.assertEqual(layers(1), layers(1))
        self.assertFalse(layers(1) & layers(2))


if __name__ == "__main__":
    unittest.main()
