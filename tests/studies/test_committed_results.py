"""The records, the results page and the shipped weights agree with one another."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import ppseg_repro
from ppseg_repro.errors import UserError
from ppseg_repro.io.scans import Scan
from ppseg_repro.paths import CONFIGS, WEIGHTS
from ppseg_repro.recipes.config_files import find_config, load_settings
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.recipes.trained import Trained
from ppseg_repro.studies.cards import card
from ppseg_repro.studies.files import STUDIES, read_study
from ppseg_repro.studies.page import write_results_page
from ppseg_repro.studies.records import finished_runs
from ppseg_repro.weights.files import read_metadata
from ppseg_repro.weights.record import read_record
from ppseg_repro.weights.sources import RECOMMENDED

ROOT = CONFIGS.parent
ALL = [read_study(path) for path in sorted(STUDIES.glob("*.yml"))]
BEST = read_study("best")
SHIPPED = {
    arm.config: (study, name) for study in ALL for name, arm in study.arms.items() if arm.card
}


@pytest.fixture(params=SHIPPED)
def shipped(request, needs_encoder):
    """A shipped model's config, study, arm and run."""
    study, name = SHIPPED[request.param]
    run = finished_runs(study, name, ROOT / "results")[0]
    if size := run.record["config"]["model"].get("backbone", {}).get("size"):
        needs_encoder(size)
    return request.param, study, name, run


@pytest.mark.parametrize("study", ALL, ids=lambda study: study.name)
def test_every_run_is_recorded_with_its_config_as_it_stands(study):
    for name, arm in study.arms.items():
        runs = finished_runs(study, name, ROOT / "results")
        assert [run.record["seed"] for run in runs] == study.seeds
        for run in runs:
            opts = [*arm.opts, f"seed={run.record['seed']}"]
            assert run.record["config"] == load_settings(find_config(arm.config, STUDIES), opts)


def test_the_results_page_is_what_the_records_give(tmp_path, monkeypatch):
    results = shutil.copytree(ROOT / "results", tmp_path / "results")
    monkeypatch.setattr("ppseg_repro.studies.page.RESULTS", results.resolve())
    write_results_page(ALL, results, tmp_path / "docs/results.md")
    assert (tmp_path / "docs/results.md").read_text() == (ROOT / "docs/results.md").read_text()
    assert (results / "best/pr_mask_stare.png").is_file()  # No plot mixes data sets.
    assert not (results / "best/pr_mask.png").exists()


def test_shipped_weights_are_small_and_each_has_a_card():
    files = list(WEIGHTS.glob("*.safetensors"))
    assert {path.stem for path in files} == set(SHIPPED)
    sizes = {path.stem: path.stat().st_size for path in files}
    adapters = [sizes.pop(name) for name in SHIPPED if name.startswith("dinov2")]
    assert sum(sizes.pop(name) for name in SHIPPED if "hippocampus" in name) < 7e6
    assert sum(sizes.values()) < 45e6 and max(adapters) < 8e6 and sum(adapters) < 28e6
    assert all(path.with_suffix(".md").is_file() for path in files)


def test_shipped_weights_give_the_recorded_counts(shipped, real_data):
    config, _, _, run = shipped
    assert read_metadata(WEIGHTS / f"{config}.safetensors")["config"] == run.record["config"]
    recipe, model = Recipe(config), ppseg_repro.load_model(config, device="cpu")
    dataset, scorer = recipe.dataset("test"), recipe.scorer()
    for sample in dataset.samples[:2]:
        scorer.add(sample.name, model(dataset.read_photo(sample)), dataset.read_truth(sample))
    recorded = run.result()
    assert scorer.result().names == recorded.names[:2]
    expected = scorer.summarise(np.asarray(recorded.counts[:2]))[scorer.key]
    assert scorer.result().scores[scorer.key] == pytest.approx(expected, abs=5e-4)


def test_each_shipped_model_loads_and_predicts_without_its_data(shipped, monkeypatch, tmp_path):
    monkeypatch.setenv("PPSEG_REPRO_DATA", str(tmp_path))
    config, study, name, run = shipped
    model = ppseg_repro.load_model(model_path=config, device="cpu")
    if model.scans:
        noise = np.random.default_rng(0).random((1, 9, 8, 7), np.float32)
        np.testing.assert_allclose(
            model(Scan(noise, (1, 2, 1))).sum(axis=0), np.ones((9, 8, 7)), 1e-5
        )
    else:
        photo, _, recorded = np.array_split(np.array(Image.open(run.folder / "example.jpg")), 3, 1)
        scores = cv2.resize(model(photo), recorded.shape[1::-1])
        assert np.corrcoef(scores.ravel(), recorded[..., 0].ravel())[0, 1] > 0.6
    assert len(read_record(WEIGHTS / f"{config}.safetensors").data.photos) > 9
    assert (WEIGHTS / f"{config}.md").read_text() == card(
        study, name, run, WEIGHTS / f"{config}.safetensors"
    )


def test_the_shipped_edge_threshold_was_chosen_on_held_out_photos():
    (run,) = finished_runs(BEST, "hed_cbam_held_out", ROOT / "results")
    best = run.record["training"]["best_model"]
    assert best["selected"] and run.record["config"]["train_dataset"]["mode"] == "train"
    assert (
        read_record(WEIGHTS / "hed_cbam_bsds_fast.safetensors").threshold
        == best["scores"]["ods_threshold"]
    )


@pytest.mark.parametrize("task", RECOMMENDED)
def test_a_task_names_its_model_even_beside_a_folder_of_that_name(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / task).mkdir()
    expected = WEIGHTS / f"{RECOMMENDED[task]}.safetensors"
    assert Trained.find(task, None).weights == Trained.find(None, task).weights == expected
    (tmp_path / task / "config.yml").touch()  # The user's own run, which has saved nothing yet.
    for names in ((task, None), (None, task)):
        with pytest.raises(UserError, match="no such weights"):
            Trained.find(*names)


def test_the_list_of_shipped_models_gives_each_score_size_and_time():
    rows = (WEIGHTS / "README.md").read_text().splitlines()
    measured = json.loads((ROOT / "benchmarks/measurements.json").read_text())["cases"]
    for config, (study, name) in SHIPPED.items():
        (row,) = (each for each in rows if f"[`{config}`]" in each)
        run = finished_runs(study, name, ROOT / "results")[0]
        assert f" {run.score(study.arms[name].figures[0]):.3f}" in row
        assert f"| {(WEIGHTS / f'{config}.safetensors').stat().st_size / 1e6:.0f} MB" in row
        assert f"| {measured[f'cpu/shipped/{config}']['lines'][0]['figure']:.2f} s |" in row
        assert all((f"`{task}`" in row) == (model == config) for task, model in RECOMMENDED.items())
