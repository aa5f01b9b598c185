import json
import shutil
from pathlib import Path

import pytest

from ppseg_repro.cli.main import run_command
from ppseg_repro.errors import UserError
from ppseg_repro.recipes.config_files import find_config, load_settings
from ppseg_repro.scoring.results import load_result
from ppseg_repro.studies.files import STUDIES, read_study
from ppseg_repro.studies.runs import StudyRunner
from ppseg_repro.weights.files import read_metadata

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
    figures: [{score: ods, target: "0.999", article: 0.5}, {score: ods, scoring: flips}]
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


def test_a_checkpoint_of_another_length_is_not_recorded_as_this_one(study, capsys):
    shutil.rmtree(study / "results/s/long_seed0")
    (study / "s.yml").write_text(STUDY.replace("iters=3", "iters=4"))
    assert reproduce(study, "--seeds", 0) == 1
    assert "iters was 3 and is now 4" in capsys.readouterr().err


def test_a_changed_scoring_is_scored_again_without_training(study, capsys):
    (study / "s.yml").write_text(STUDY.replace("flip_horizontal", "flip_vertical"))
    assert reproduce(study, "--seeds", 0) == 0 and "[TRAIN]" not in capsys.readouterr().out
    assert load_result(study / "results/s/long_seed0/flips").protocol["prediction"]["flip_vertical"]


def test_a_best_model_without_checkpoints_is_not_deleted(study):
    shutil.rmtree(study / "results/s/long_seed0")
    shutil.rmtree(study / "work/s/long_seed0/iter_3")
    (best := study / "work/s/long_seed0/best_model/state.json").write_text(best.read_text() + " ")
    assert reproduce(study) == 1 and best.read_text().endswith(" ")


def test_the_users_own_page_and_cards_are_not_replaced(study, capsys):
    for path, flags in [
        ("results/results.md", []),
        ("shipped/tiny.md", ["--ship", study / "shipped"]),
    ]:
        (study / path).write_text("mine")
        assert reproduce(study, *flags) == 1 and (study / path).read_text() == "mine"
        (study / path).unlink()


def test_arms_of_one_config_ship_under_their_own_names(study):
    (study / "s.yml").write_text(
        STUDY.replace("{config: tiny.yml}", "{config: tiny.yml, card: {A: b}}")
    )
    assert reproduce(study, "--ship", study / "both") == 0
    steps = {
        path.stem: read_metadata(path)["config"]["iters"] for path in study.glob("both/*.safe*")
    }
    assert steps == {"s_short": 2, "s_long": 3}


def test_a_shipped_threshold_may_come_from_another_arm(study):
    (study / "s.yml").write_text(STUDY + "    threshold_from: short")
    record = json.loads((path := study / "results/s/short_seed0/record.json").read_text())
    record["training"]["best_model"]["threshold"] = 0.123
    path.write_text(json.dumps(record))
    assert reproduce(study, "--ship", study / "shipped") == 0
    assert read_metadata(study / "shipped/tiny.safetensors")["threshold"] == 0.123


@pytest.mark.parametrize("name", ["my_studies/best.yml", "best.yaml", "studies/best"])
def test_a_mistyped_path_is_not_taken_for_a_bundled_study(name):
    with pytest.raises(UserError, match="no study at"):
        read_study(name)
    assert (
        read_study("best").folder
        == read_study("configs/studies/best.yml").folder.resolve()
        == STUDIES
    )


def test_in_a_clone_a_bundled_study_runs_and_is_set_beside_our_record(tmp_path, monkeypatch):
    def run_one(runner, arm, seed):
        ran.append(runner.study.run_folder(runner.results_dir, arm, seed))
        shutil.copytree(runner.study.run_folder(Path("results"), arm, seed), ran[-1])

    ran = []
    monkeypatch.chdir(tmp_path)
    Path("results").symlink_to(STUDIES.parents[1] / "results")
    monkeypatch.setattr(StudyRunner, "_run_one", run_one)
    monkeypatch.setattr("ppseg_repro.studies.page.plot_pr_curves", lambda *_: None)
    assert run_command("reproduce", ["best", "--arms", "stare"]) == 0
    assert ran == [Path("output/results/best/stare_seed0")]
    score = f"{load_result(ran[0] / 'test').scores['f1']:.4f}"
    assert f"| **{score}** | {score} |" in Path("output/results/results.md").read_text()


def test_a_series_is_plotted_against_its_training_photos(study, monkeypatch):
    drawn = []
    monkeypatch.setattr("ppseg_repro.studies.page.plot_series", lambda *given: drawn.append(given))
    (study / "s.yml").write_text(STUDY.replace("tiny.yml}", "tiny.yml, series: Ours}"))
    assert reproduce(study, "--page_only") == 0
    scores = [
        load_result(study / f"results/s/short_seed{seed}/test").scores["ods"] for seed in "01"
    ]
    assert drawn[0][:2] == (
        {"Ours": [(2, pytest.approx(sum(scores) / 2))]},
        ("Labelled photos", "ODS"),
    )
    assert "series.png" in (study / "results/results.md").read_text()


def test_the_full_budget_runs_the_articles_config_apart(study):
    assert reproduce(study, "--budget", "full", "--seeds", 0, "--ship", study / "full") == 0
    assert read_metadata(study / "full/tiny.safetensors")["config"]["iters"] == 2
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
        ("arms: {a: {config: x, figures: [{score: f1, target: high}]}}", "target needs a number"),
        ("arms: {a: {config: x, opts: iters=3}}", "opts needs a list"),
        ("arms: {a: {config: x, card: [a]}}", "card needs"),
        ("arms: {a: {config: x}}\nseeds: [a]", "seeds needs a number"),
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
        settings = load_settings(find_config(arm.config, study.folder), arm.opts)
        assert {"test_dataset", "cross_validation"} & set(settings)
