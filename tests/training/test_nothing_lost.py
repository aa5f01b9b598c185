"""Training and `val` replace only their own files, and only with something whole."""

import json
from pathlib import Path

import pytest


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if ".next." not in path.name}


@pytest.mark.parametrize(
    "name", ["config.yml", "vdlrecords.log", "iter_9/model.pdparams", "best_model/model.pdparams"]
)
def test_overwrite_does_not_reach_what_no_run_wrote(shop, name):
    Path("run", name).parent.mkdir(parents=True)
    Path("run", name).write_text("mine: true")
    assert "was not written by" in shop.refusal("train", "--save_dir", "run", "--overwrite")
    assert Path("run", name).read_text() == "mine: true"


def test_the_old_run_stays_whole_until_the_new_one_has_saved(shop):
    shop.train("run")
    before = contents("run")
    shop.refusal("train", "--save_dir", "run", "--overwrite", "--opts", "loss.coef=[1,1]")
    assert contents("run") == before
    shop.train("run", "--overwrite", "--iters", 2, "--seed", 5)
    assert shop.listing("run") == ["best_model", "config.yml", "iter_2", "vdlrecords.log"]
    assert [each.id for each in shop.records("run")["Evaluate/f1"]] == [2]
    assert "seed: 5" in Path("run/config.yml").read_text()


def test_the_starting_weights_outlive_an_overwrite(shop):
    shop.train("run")
    start = shop.tensors("run/best_model")
    shop.train("run", "--overwrite", "--opts", "model.pretrained=run")
    assert shop.tensors("run/started_from") == start != shop.tensors("run/best_model")


def test_the_users_files_inside_checkpoints_outlive_them(shop):
    shop.train("run", "--iters", 2, "--no_eval")
    for folder in ("iter_2", "best_model"):
        Path("run", folder, "notes.txt").write_text("mine")
    shop.run("train", "--resume_model", "run", "--no_eval", "--keep_checkpoint_max", 1)
    assert shop.listing("run/iter_2") == ["notes.txt"] and shop.state("run/best_model")["iter"] == 6
    assert Path("run/best_model/notes.txt").read_text() == "mine"


def test_resuming_without_validation_keeps_the_validated_best_model(shop):
    shop.train("run", "--iters", 4)
    before = contents("run/best_model")
    shop.run("train", "--resume_model", "run", "--no_eval")
    assert contents("run/best_model") == before and Path("run/iter_6").is_dir()


def test_val_records_its_weights_and_keeps_another_models_scores(shop):
    shop.train("run")
    for _ in range(2):
        shop.run("val", "--model_path", "run/iter_2")
    before = contents("output")
    assert "iter_2" in shop.refusal("val", "--model_path", "run/iter_4")
    assert contents("output") == before
    shop.run("val", "--model_path", "run/iter_4", "--overwrite")
    scored = json.loads(Path("output/tiny/val/metrics.json").read_text())["protocol"]["prediction"]
    assert "iter_4" in scored["weights"]["path"] and len(scored["weights"]["sha256"]) == 64
