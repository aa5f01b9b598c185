"""Cross-validation."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold

from ppseg_repro.cli.main import run_command
from ppseg_repro.errors import UserError
from ppseg_repro.io.samples import Sample
from ppseg_repro.io.splits import split_off_fold
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.scoring.results import load_result


def names(recipe, split):
    return {sample.name for sample in recipe.dataset(split).samples}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for number in range(30):
        (folder / str(number)).write_bytes(bytes(number))
    return [Sample(f"p{n // 3}_{n % 3}", folder / str(n), folder) for n in range(30)]


@given(st.integers(7, 30), st.integers(2, 7))
def test_ungrouped_folds_are_nnunets(samples, count, folds):
    given_ = samples[:count]
    for fold, (_, held) in enumerate(KFold(folds, shuffle=True, random_state=12345).split(given_)):
        assert split_off_fold(given_[::-1], fold, folds, "none").val == [given_[i] for i in held]


def test_a_subject_stays_in_one_fold(samples):
    folds = [split_off_fold(samples, fold, 4, r"p\d").val for fold in range(4)]
    assert sorted(sum(folds, [])) == samples
    assert sum(len({each.name[:2] for each in fold}) for fold in folds) == 10
    with pytest.raises(UserError, match="10 different .* cannot fill 11"):
        split_off_fold(samples, 0, 11, r"p\d")


def test_a_config_chooses_a_fold_that_nothing_else_sees(shop):
    recipe = Recipe("tiny.yml", ["cross_validation={folds: 3, fold: 1}"])
    parts = [names(recipe, split) for split in ("train", "val", "test")]
    assert [len(part) for part in parts] == [3, 1, 2] and len(set.union(*parts)) == 6
    shop.train("run", "--opts", "cross_validation={folds: 3, fold: 1}")
    other = ["--model_path", "run", "--opts", "cross_validation.fold=0", "--save_dir", "scores"]
    assert run_command("val", other) == 1
    assert "not fold 3 of 3" in shop.refusal(
        "train", "--opts", "cross_validation={folds: 3, fold: 3}"
    )


def test_a_study_pools_every_fold(shop):
    shop.configure(cross_validation={"folds": 3}, iters=2)
    Path("study.yml").write_text("arms: {a: {config: tiny.yml, all_folds: true}}")
    for _ in range(2):
        assert run_command("reproduce", ["study.yml", "--stock_kernels", "--threads", "1"]) == 0
    pooled = load_result("results/study/a_seed0/test")
    assert sorted(pooled.names) == list("012345") and len(pooled.scores["groups"]) == 3
    record = json.loads(Path("results/study/a_seed0/record.json").read_text())
    assert len(record["training"]["folds"]) == 3
    weights = "output/studies/study/a_seed0/fold_2/weights.safetensors"
    assert (
        run_command("val", ["--model_path", weights, "--save_dir", "one", "--stock_kernels"]) == 0
    )
    alone = load_result("one")
    assert alone.names == pooled.names[4:]
    np.testing.assert_allclose(alone.counts, pooled.counts[4:], atol=1e-3)


def test_the_hippocampi_have_nnunets_fold_and_one_by_person(real_data):
    recipe = Recipe("v2net_hippocampus_fast")
    every = sorted(names(recipe, "train") | names(recipe, "test"))
    assert names(recipe, "test") == {
        every[i] for i in np.random.RandomState(12345).permutation(260)[:52]
    }
    recipe = Recipe("v2net_hippocampus_fast", ["cross_validation.group_by=auto"])
    people = [{(int(name[-3:]) + 1) // 2 for name in names(recipe, s)} for s in ("train", "test")]
    assert people[1] and not people[0] & people[1]


def test_a_public_set_of_photos_keeps_its_test_set_out_and_a_childs_eyes_together(real_data):
    held = [
        names(Recipe("sd_unet_chase_fast", [f"cross_validation.fold={fold}"]), "test")
        for fold in range(5)
    ]
    assert sorted(len({name[:-1] for name in fold}) for fold in held) == [2] * 5
    assert max(set.union(*held)) == "Image_10R"


def test_own_data_is_divided_by_its_own_folds_and_not_by_its_bases(clinic):
    assert not Recipe("tiny.yml").folds
    assert not Recipe("v2net_hippocampus_fast", ["own_data.dataset_root=task"]).folds
    recipe = Recipe("tiny.yml", ["cross_validation.folds=3"])
    assert len(names(recipe, "test")) == 2 and recipe.folds.group_by is None
