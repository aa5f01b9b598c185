"""A run that is stopped in any way continues to the same bits."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from ppseg_repro import load_model

STORED = Path(__file__).parent / "version_1"


@pytest.mark.parametrize(
    ("optimizer", "flags", "stock"),
    [
        (None, ["--use_ema"], True),
        (None, ["--use_ema"], False),
        ({"type": "sgd", "momentum": 0.9, "weight_decay": 0.01}, [], True),
        ({"type": "SGD"}, [], True),
        ({"type": "AdamW", "custom_cfg": [{"name": "bias", "weight_decay_mult": 0}]}, [], True),
        ({"type": "Muon"}, [], False),
    ],
)
def test_resuming_during_and_after_warm_up_gives_the_same_bits(shop, optimizer, flags, stock):
    if optimizer:
        shop.configure(optimizer=optimizer)
    shop.train("whole", *flags, stock=stock)
    assert shop.tensors("whole/iter_4") != shop.tensors("whole/iter_6")
    for start in (2, 4):
        shop.train(f"from_{start}", "--resume_model", f"whole/iter_{start}", stock=stock)
        assert shop.tensors(f"from_{start}/iter_6") == shop.tensors("whole/iter_6")


def test_the_seed_decides_the_run_and_workers_do_not(shop):
    shop.train("plain")
    shop.train("workers", "--num_workers", 2)
    shop.train("other", "--seed", 1)
    shop.assert_same_run("plain", "workers")
    assert shop.tensors("other/iter_6") != shop.tensors("plain/iter_6")


def test_the_folder_as_it_is_at_each_moment_of_a_save_resumes(shop, monkeypatch):
    """A copy taken between two file operations is what a kill there would leave."""
    moments = {}

    def copying_first(operation):
        def run(*arguments, **options):
            names = tuple(sorted(str(path) for path in Path("run").rglob("*")))
            if names not in moments and any(Path("run").glob("iter_*")):
                moments[names] = shutil.copytree("run", f"moment_{len(moments)}")
            return operation(*arguments, **options)

        return run

    flags = ["--iters", 4, "--keep_checkpoint_max", 1]
    with monkeypatch.context() as patch:
        for owner, name in [(Path, "rename"), (Path, "replace"), (os, "rmdir")]:
            patch.setattr(owner, name, copying_first(getattr(owner, name)))
        shop.train("run", *flags)
    assert len(moments) >= 8
    steps = {tag: [each.id for each in values] for tag, values in shop.records("run").items()}
    for moment in moments.values():
        shop.train(moment, "--resume_model", moment, *flags)
        shop.assert_same_run("run", moment, last=4)
        assert shop.listing(moment) == shop.listing("run")
        for tag in ("Train/loss", "Evaluate/f1"):
            assert [each.id for each in shop.records(moment)[tag]] == steps[tag]


@contextlib.contextmanager
def training(shop, *flags):
    """A run in a process group of its own, as a terminal starts it."""
    command = shop.command_line("train", "--save_dir", "run", "--num_workers", 2, *flags)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_line(process, text):
    seen = []
    while text not in (line := process.stdout.readline()):
        assert line, "".join(seen)
        seen.append(line)


def test_a_killed_run_takes_its_workers_along_and_resumes(shop):
    flags = ["--iters", 60, "--use_ema"]
    shop.train("whole", *flags)
    for resume, during_save in [([], True), (["--resume_model", "run"], False)]:
        with training(shop, *flags, *resume) as process:
            wait_for_line(process, "Saved")
            while during_save and process.poll() is None and not any(Path("run").glob(".tmp-*")):
                pass
            time.sleep(0 if during_save else 0.05)
            process.kill()
            process.communicate(timeout=60)  # It returns only when the workers have ended too.
            assert process.returncode == -signal.SIGKILL
    shop.train("run", *flags, "--resume_model", "run")
    shop.assert_same_run("whole", "run", last=60)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_whole_group_saves_and_stops(shop, number):
    schedule = {"type": "StepDecay", "learning_rate": 0.01, "step_size": 4}
    shop.configure(save_interval=10**6, lr_scheduler=schedule)
    with training(shop, "--iters", 10**6, "--log_iters", 3) as process:
        wait_for_line(process, "[TRAIN]")
        os.killpg(process.pid, number)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 130, output
    assert "Traceback" not in output
    (saved,) = Path("run").glob("iter_*")
    last = shop.state(saved)["iter"] + 2
    shop.train("whole", "--iters", last)
    shop.run("train", "--resume_model", "run", "--iters", last)
    shop.assert_same_run("whole", "run", last)


def test_a_run_whose_terminal_is_gone_still_saves(shop):
    with training(shop, "--iters", 10**6, "--save_interval", 10**6) as process:
        wait_for_line(process, "[TRAIN]")
        process.stdout.close()
        os.killpg(process.pid, signal.SIGHUP)
        process.wait(timeout=60)
    assert len(list(Path("run").glob("iter_*/model.pdopt"))) == 1


def test_a_killed_worker_gives_one_message_and_a_checkpoint(shop):
    with training(shop, "--iters", 10**6, "--save_interval", 10**6) as process:
        wait_for_line(process, "[TRAIN]")
        psutil.Process(process.pid).children()[-1].kill()
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 1 and "Lower --num_workers" in output, output
    assert "Traceback" not in output and list(Path("run").glob("iter_*/model.pdopt"))


@pytest.mark.parametrize("file", ["model.pdopt", "model.pdparams", "state.json"])
@pytest.mark.parametrize("resumed", ["run", "run/iter_4"])
def test_a_run_with_a_truncated_newest_checkpoint_goes_on_from_the_one_before(shop, file, resumed):
    shop.train("whole")
    shutil.copytree("whole", "run")
    path = Path("run/iter_6", file)
    path.write_bytes(path.read_bytes()[:99])
    assert "Resuming run/iter_4" in shop.run("train", "--resume_model", resumed)
    shop.assert_same_run("whole", "run")


def test_a_full_disk_leaves_only_whole_checkpoints(shop, file_size_limit):
    shop.train("whole", "--no_vdl")
    shutil.copytree("whole/iter_2", "run/iter_2")
    with file_size_limit(Path("run/iter_2/model.pdopt").stat().st_size - 1):
        message = shop.refusal("train", "--resume_model", "run", "--no_vdl")
    assert os.strerror(errno.EFBIG) in message and "iter_4" in message
    assert shop.listing("run") == ["best_model", "config.yml", "iter_2"]
    shop.run("train", "--resume_model", "run")
    shop.assert_same_run("whole", "run")


def test_a_bad_validation_photo_costs_no_training(shop):
    held_out = shop.write_pairs(Path("held_out"), count=2, size=(26, 24))
    validation = {"type": "FolderDataset", "val_images": held_out["images"]}
    shop.configure(val_dataset=validation | {"val_masks": held_out["masks"]})
    shop.train("whole")
    photo = Path("held_out/images/1.png")
    content = photo.read_bytes()
    photo.write_bytes(content[:-200])
    assert photo.name in shop.refusal("train", "--save_dir", "run")
    photo.write_bytes(content)
    assert "[EVAL] iter: 2" in shop.run("train", "--resume_model", "run")
    shop.assert_same_run("whole", "run")


def test_resuming_refuses_another_recipe_and_damaged_or_newer_checkpoints(shop):
    shop.train("run", "--iters", 2)
    resume = ["--resume_model", "run"]
    assert "batch_size was 2 and is now 3" in shop.refusal("train", *resume, "--batch_size", 3)
    assert "past iteration 1" in shop.refusal("train", *resume, "--iters", 1)
    assert "no checkpoint" in shop.refusal("train", "--resume_model", "run/best_model")
    moments = Path("run/iter_2/model.pdopt")
    moments.write_bytes(moments.read_bytes()[:300])
    assert f"{moments} is truncated" in shop.refusal("train", *resume)
    Path("run/iter_2/state.json").write_text('{"format_version": 2}')
    assert "format version 2" in shop.refusal("train", *resume)


def test_a_stored_version_1_run_still_predicts_and_resumes(shop):
    """Never write version_1 again: it stands for the runs that users have."""
    shutil.copytree(STORED, "run")
    shutil.copy("run/config.yml", "tiny.yml")
    photo, expected = (np.array(Image.open(f"run/{name}.png")) for name in ("photo", "expected"))
    predicted = load_model("tiny.yml", "run/iter_4", "cpu")(photo)
    np.testing.assert_allclose(predicted, expected / 65535, atol=1e-4)
    shop.train("again", "--resume_model", "run/iter_2")
    resumed = load_model("tiny.yml", "again/iter_4", "cpu")(photo)
    np.testing.assert_allclose(resumed, expected / 65535, atol=2e-3)


def test_weights_of_default_widths_open_under_a_config_that_was_widened_since(shop):
    model = {"type": "SDUNet", "batch_norm": True}
    shop.configure(model=model, iters=2)
    shop.train("run")
    before = shop.run("val", "--model_path", "run")
    shop.configure(model=model | {"widths": [32, 64, 128]})
    assert shop.run("val", "--model_path", "run") == before
