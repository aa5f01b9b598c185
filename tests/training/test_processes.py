"""Training under paddle.distributed.launch, which listens on every interface that it can see."""

import contextlib
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ppseg_repro.weights.files import read_state

LOOPBACK_ONLY = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
]

TRAIN_AND_DUMP = """
import os, signal, subprocess, sys
import numpy as np
from ppseg_repro.cli.main import run_command
from ppseg_repro.cli.process import prepare_for_paddle
prepare_for_paddle()
from ppseg_repro.training.step import TrainStep

rank, step, seen = os.environ["PADDLE_TRAINER_ID"], TrainStep.__call__, {}

def watched_step(self, batch):
    losses = step(self, batch)
    seen.update(self.model.state_dict(), img=batch["img"])
    return losses

TrainStep.__call__ = watched_step

from ppseg_repro.recipes.recipe import Recipe
build = Recipe.build_model

def built_unlike(self, pretrained=True):
    # As on two kinds of card, whose generators differ.
    model = build(self, pretrained)
    model.head.bias.set_value(np.full([1], float(rank), np.float32))
    return model

Recipe.build_model = built_unlike
for flags in (["--save_dir", "run"], ["--save_dir", "again", "--resume_model", "run/iter_2"]):
    assert run_command("train", sys.argv[1:] + flags) == 0
np.savez(f"rank_{rank}.npz", **{name: tensor.numpy() for name, tensor in seen.items()})

# One process is told to stop, again and again, as the launcher does it.
signal.signal(signal.SIGTERM, lambda *_: None)
nagging = "while kill $PPID; do sleep 0.01; done" if rank == "1" else "true"
with subprocess.Popen(["sh", "-c", nagging]) as nag:
    code = run_command("train", sys.argv[1:] + ["--save_dir", "stopped", "--iters", "9999"])
    nag.kill()
assert code == 130
"""


def launch(script, arguments):
    tools = all(map(shutil.which, ("unshare", "ip")))
    if not tools or subprocess.run([*LOOPBACK_ONLY, "-", "true"], capture_output=True).returncode:
        pytest.skip("no loopback-only network namespace can be made here")
    launcher = [sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node", "2"]
    launcher += ["--master", "127.0.0.1:29500", "--host", "127.0.0.1"]
    command = [*LOOPBACK_ONLY, "-", *launcher, script, *arguments]
    with subprocess.Popen(command) as process:
        try:
            return process.wait(timeout=180)
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(signal.SIGTERM)  # The launcher passes it on.


def test_two_processes_end_equal_with_their_own_data_and_one_writer(shop):
    Path("dump.py").write_text(TRAIN_AND_DUMP)
    code = launch("dump.py", shop.argv("--num_workers", 1))
    logs = [Path(f"log/workerlog.{rank}").read_text() for rank in (0, 1)]
    assert code == 0, logs
    first, second = (dict(np.load(f"rank_{rank}.npz")) for rank in (0, 1))
    assert not np.array_equal(first.pop("img"), second.pop("img"))
    for name, saved in read_state("run/iter_6").items():
        assert first[name].tobytes() == second[name].tobytes() == saved.tobytes(), name
    assert "2 processes" in logs[0] and "Saved" in logs[0]
    assert "Saved" not in logs[1] and "[TRAIN]" not in logs[1]
    assert [each.id for each in shop.records("run")["Train/loss"]] == [2, 4, 6]
    assert list(Path("stopped").glob("iter_*"))
    assert shop.tensors("again/iter_6") == shop.tensors("run/iter_6")
