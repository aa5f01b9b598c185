"""The benchmark's bookkeeping. Nothing here is timed."""

import math
from dataclasses import replace

import pytest

from benchmarks import page, store
from benchmarks.bench import Row
from benchmarks.catalogue import ROWS, select
from benchmarks.records import Check, Cost, Goal, Line
from benchmarks.script import time_steps
from ppseg_repro.errors import UserError

GOAL = Goal("Twice the peer", "×", at_least=2)
AGREES = Check("score", 0.0, 1e-3)
ROW = {"row": Row("Title", "Method.", {"one": list, "two": list})}


def line(peer_seconds, check=AGREES):
    return Line.speed_up(GOAL, "job", Cost(1.0, 10.0), Cost(peer_seconds, 20.0), check)


def measured(*lines):
    return {store.key("cpu", "row", "one"): store.Entry({"Hardware": "abacus"}, list(lines))}


def test_page_gives_the_ratio_and_what_was_not_measured():
    text = page.render(ROW, measured(line(3.0), line(1.5)))
    assert "| Twice the peer | 1.50 to 3.00× |" in text
    assert "| job | 1.00 s, 10 MB | 3.00 s, 20 MB | 3.00× | 0 in score (limit 0.001) |" in text
    assert "Not measured in `row`: `two`." in text
    assert "- Hardware: abacus" in text
    assert page.shortfalls([line(3.0), line(1.5)]) == [
        "Missed: Twice the peer, job: 1.50× against 2×"
    ]


def test_each_section_names_its_machine_where_there_are_several():
    rows = ROW | {"other": Row("Other", "Another method.", {"one": list})}
    elsewhere = {"cpu/other/one": store.Entry({"Hardware": "slide rule"}, [line(3.0)])}
    text = page.render(rows, measured(line(3.0)) | elsewhere)
    assert "Method.\n\nMeasured on abacus." in text
    assert "Another method.\n\nMeasured on slide rule." in text
    assert "Measured on" not in page.render(rows, measured(line(3.0)))


@pytest.mark.parametrize("score", [0.6, math.nan])
def test_speed_does_not_count_when_results_differ(score):
    check = Check.of_scores({"a": 0.5, "b": score}, {"a": 0.5, "b": 0.5}, 1e-3)
    text = page.render(ROW, measured(line(100.0, check)))
    assert "**results differ**" in text
    assert "100×" not in text


def test_measurements_survive_storage(tmp_path):
    measurements = measured(line(3.0), replace(line(3.0), peer=None, checks=()))
    store.save(tmp_path / "measurements.json", measurements)
    assert store.load(tmp_path / "measurements.json") == measurements


def test_cases_are_chosen_by_row_name_or_pattern():
    assert select(["masks"], "cpu") == [("masks", case) for case in ROWS["masks"].cases]
    assert select(["train/sd_unet*"], "cpu") == [
        ("train", "sd_unet_small"),
        ("train", "sd_unet_large"),
    ]
    assert {row for row, _ in select([], "gpu")} == {"train", "predict"}
    with pytest.raises(UserError, match="masks"):
        select(["masks"], "gpu")


def test_random_layers_are_off_in_the_compared_step_and_on_in_the_timed_ones():
    class Layer:
        training = True

        def tolist(self):
            seen.append(self.training)
            return [len(seen)]

    layer, seen = Layer(), []
    report = time_steps(lambda: layer, [layer], warm_up=1, steps=2, seconds=0)
    assert seen == [False, True, True]
    assert report["losses"] == [[1]]
