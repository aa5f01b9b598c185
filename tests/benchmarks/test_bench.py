"""How the benchmark runs its processes. Nothing here is timed."""

import sys

import pytest

from benchmarks.bench import Bench, Run
from benchmarks.records import Cost
from ppseg_repro.errors import UserError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the benchmark needs POSIX")


def bench(folder, time_limit=60):
    return Bench("cpu", 1, False, 8, folder, folder, time_limit)


def test_sides_take_turns_and_each_gets_its_median_run(tmp_path):
    order = []

    def side(name, *times):
        runs = iter(times)

        def run():
            order.append(name)
            return Run(Cost(next(runs), 0), name)

        return run

    found = bench(tmp_path).medians(side("ours", 9, 1, 2), side("peer", 5, 3, 80))
    assert order == ["ours", "peer"] * 3
    assert found == [Run(Cost(2, 0), "ours"), Run(Cost(5, 0), "peer")]


def test_a_process_that_hangs_is_stopped_with_its_children(tmp_path):
    late = tmp_path / "late"
    # The child holds the pipes, so the call returns only once it has ended.
    command = ["sh", "-c", '(sleep 20; touch "$0") & wait', late]
    with pytest.raises(UserError, match=r"stopped after 0\.5 s"):
        bench(tmp_path, time_limit=0.5)._run(command)
    assert not late.exists()


def test_a_finished_process_gives_its_output_and_cost(tmp_path):
    run = bench(tmp_path)._run([sys.executable, "-c", "print(len(b'x' * 200_000_000))"])
    assert run.output == "200000000"
    assert 200 < run.cost.peak_mb < 300


@pytest.mark.parametrize("name", ["TERM", "HUP"])
def test_a_stopwatch_that_is_ended_takes_its_command_along(name, tmp_path):
    late = tmp_path / "late"
    command = ["sh", "-c", f'sleep 0.5; kill -{name} $PPID; sleep 5; touch "$0"', late]
    with pytest.raises(UserError, match="exited with"):
        bench(tmp_path)._run(command)
    assert not late.exists()
