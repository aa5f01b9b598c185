import json
import shutil

import pytest

from ppseg_repro.cli.main import run_command
from ppseg_repro.errors import UserError
from ppseg_repro.metrics.results import load_result
from ppseg_repro.recipes.config_files import find_config, load_settings
from ppseg_repro.studies.files import STUDIES, read_study

RECIPE = """
_base_: quick_start
iters: 2
batch_size: 1
train_dataset: {count: 2, size: 48, transforms: [{type: Normalize}]}
val_dataset: {count: 1, size: 48}
test_dataset: {count: 5, size: 48}
model: {backbone: {widths: [2, 2, 2, 2, 2]}}
"""
STUDY = """
title: Is <b>longer</b> | better?
seeds: [0, 1]
claims: [{better: long, than: short}]
arms:
  short: {config: tiny.yml}
  long:
    config: tiny.yml
    opts: [iters=3]
    full: tiny.yml
    scorings: {flips: [test_config.flip_horizontal=True]}
    figures: [{score: ods, target: 0.999, article: 0.5}, {score: ods, scoring: flips}]
    card: {Limits: Generated scenes only.}
"""


def reproduce(folder, *flags):
    places = ["--save_dir", folder / "work", "--results_dir", folder / "results", "--threads", 1]
    return run_command("reproduce", [str(each) for each in (folder / "s.yml", *places, *flags)])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "tiny.yml").write_text(RECIPE)
    (folder / "s.yml").write_text(STUDY)
    assert reproduce(folder, "--ship", folder / "shipped") == 0
    return folder


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_a_record_tells_how_the_run_was_made(finished):
    record = json.loads((finished / "results/s/long_seed1/record.json").read_text())
    assert (record["format_version"], record["seed"], record["config"]["iters"]) == (1, 1, 3)
    assert len(record["training"]["data_sha256"]) == 64
    assert record["training"]["seconds"] > 0
    assert "thread" in record["hardware"]["device"] or "CUDA" in record["hardware"]["device"]
    flipped = load_result(finished / "results/s/long_seed1/flips")
    assert len(flipped.counts) == 5
    assert flipped.protocol["prediction"]["flip_horizontal"] is True


def test_the_page_gives_scores_misses_and_verdicts(finished):
    page = (finished / "results/results.md").read_text()
    scores = [load_result(finished / f"results/s/long_seed{n}/test").scores["ods"] for n in (0, 1)]
    assert f"**{sum(scores) / 2:.4f}**" in page
    assert "0.999: **missed**" in page
    assert "long beats short" in page
    assert r"Is \<b\>longer\</b\> \| better?" in page
    assert "No article's own recipe has been run in full" in page


def test_val_on_shipped_weights_gives_the_recorded_score(finished, tmp_path):
    weights = finished / "shipped/tiny.safetensors"
    flags = ["-c", finished / "tiny.yml", "--model_path", weights, "--save_dir", tmp_path]
    assert run_command("val", [*map(str, flags), "--threads", "1"]) == 0
    recorded = load_result(finished / "results/s/long_seed0/test").scores["ods"]
    assert load_result(tmp_path).scores["ods"] == recorded
    assert f"ODS {recorded:.4f}" in weights.with_suffix(".md").read_text()


def test_recorded_runs_are_skipped_and_a_trained_one_is_only_scored(study, capsys):
    (study / "results/s/short_seed1/record.json").unlink()
    assert reproduce(study) == 0
    said = capsys.readouterr().out
    assert "3 of 4 runs are recorded" in said
    assert "[TRAIN]" not in said
    assert (study / "results/s/short_seed1/record.json").is_file()


def test_a_record_of_another_recipe_is_refused(study, capsys):
    (study / "s.yml").write_text(STUDY.replace("iters=3", "iters=4"))
    assert reproduce(study) == 1
    assert "long_seed0 records another recipe" in capsys.readouterr().err


def test_the_full_budget_runs_the_articles_config_apart(study):
    assert reproduce(study, "--budget", "full", "--seeds", 0) == 0
    record = json.loads((study / "results/s_full/long_seed0/record.json").read_text())
    assert record["config"]["iters"] == 2
    page = (study / "results/results.md").read_text()
    assert "the article's, in full" in page
    assert "No article's own recipe" not in page


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arms: {a: {config: x}}\nseed: [1]", "Did you mean 'seeds'"),
        ("arms: {a: {confg: x}}", "Did you mean 'config'"),
        ("arms: {a: x}", "not a whole arm"),
        ("arms: {a: {config: x}}\nclaims: [{better: a, than: b}]", "'b' is not an arm"),
        ("arms: {a: {config: x}}\nseeds: [1, 1]", "different numbers"),
        ("arms: {../a: {config: x}}", "cannot hold a path"),
    ],
)
def test_faults_in_a_study_file_are_named(tmp_path, text, message):
    (tmp_path / "s.yml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_study(tmp_path / "s.yml")


@pytest.mark.parametrize("path", sorted(STUDIES.glob("*.yml")), ids=lambda path: path.stem)
def test_bundled_studies_name_real_configs(path):
    study = read_study(path)
    for arm in [*study.arms.values(), *study.at_full_budget().arms.values()]:
        assert "test_dataset" in load_settings(find_config(arm.config, study.folder), arm.opts)
