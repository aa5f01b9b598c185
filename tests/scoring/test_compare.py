import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from ppseg_repro.cli.main import run_command
from ppseg_repro.errors import UserError
from ppseg_repro.metrics.base import Result
from ppseg_repro.metrics.masks import MaskScorer
from ppseg_repro.metrics.saliency import SaliencyScorer
from ppseg_repro.reports.bootstrap import compare_results
from ppseg_repro.scoring.results import load_result, save_result

RESAMPLES = 200


def masks(gain, seed=0, images=20):
    """Images of very different difficulty, the same for every seed, with F1 raised by `gain`."""
    difficulty = np.random.default_rng(0).uniform(0.4, 0.8, images)
    f1 = difficulty + gain + np.random.default_rng(seed + 1).normal(0, 0.004, images)
    counts = np.stack([f1, 1 - f1, 1 - f1, f1 + 5, f1 / 1e4], axis=-1)[:, None] * 1e4
    names = [f"{index:02}" for index in range(images)]
    scores = MaskScorer.summarise(counts)
    return Result("MaskScorer", scores, {"threshold": 0.5}, names, counts, 0.5)


def saliency(mae, seed, images=30):
    random = np.random.default_rng(seed)
    counts = random.integers(1, 50, (images, 516)).astype(np.float32)
    counts[:, 0] = random.normal(mae, 0.01, images)
    return Result("SaliencyScorer", {}, {}, [*map(str, range(images))], counts, 0.5)


@pytest.mark.parametrize(
    ("a", "b", "verdict", "reason"),
    [
        ([0.01], [0], "supported", "other seeds might differ"),
        ([0], [0.01], "contradicted", "other seeds might differ"),
        ([0], [0], "not distinguishable", "over images"),
        ([0.03, 0.032], [0, 0.002], "supported", "both"),
        ([0.06, 0.02], [0, 0.01], "not distinguishable", "spread over seeds"),
        ([0.02], [0, 0.03, -0.03], "not distinguishable", "spread over seeds"),
    ],
)
def test_verdicts(a, b, verdict, reason):
    results = [masks(gain, seed) for seed, gain in enumerate(a + b)]
    found = compare_results(results[: len(a)], results[len(a) :], resamples=RESAMPLES)
    assert found.verdict == verdict and reason in found.reason
    assert found.difference == pytest.approx(np.mean(a) - np.mean(b), abs=0.003)


def test_intervals_agree_with_students():
    a, b = [saliency(0.1, 0), saliency(0.11, 1)], [saliency(0.2, 2), saliency(0.2, 3)]
    found = compare_results(a, b, "mae", resamples=1000)
    by_image = (np.mean([result.counts[:, 0] for result in side], axis=0) for side in (a, b))
    over_images = stats.ttest_rel(*by_image).confidence_interval()
    over_seeds = stats.ttest_ind(found.a_scores, found.b_scores).confidence_interval()
    assert found.interval == pytest.approx(over_images, abs=5e-4)
    assert found.seed_interval == pytest.approx(over_seeds)
    assert found.verdict == "supported"  # Lower is better.


def test_matrix_product_gives_the_plain_bootstrap(monkeypatch):
    class Plain:
        key, summarise = SaliencyScorer.key, SaliencyScorer.summarise

    arms = [saliency(0.1, 0)], [saliency(0.1, 1)]
    quick = compare_results(*arms, resamples=RESAMPLES)
    monkeypatch.setattr("ppseg_repro.reports.bootstrap.scorer_class", lambda _: Plain)
    assert compare_results(*arms, resamples=RESAMPLES).interval == pytest.approx(quick.interval)


def test_images_are_paired_by_name():
    a = masks(0)
    names = [f"{name}_test" for name in a.names[::-1]]
    b = replace(a, names=names, counts=a.counts[::-1], protocol=a.protocol | {"prediction": 1})
    assert compare_results([a], [b], resamples=RESAMPLES).interval == (0, 0)


def test_too_few_images_give_no_verdict():
    found = compare_results([masks(0.1, images=3)], [masks(0, images=3)], resamples=RESAMPLES)
    assert found.verdict == "not distinguishable"


@pytest.mark.parametrize(
    ("other", "key", "message"),
    [
        (masks(0, images=21), None, "different images: only one has 20"),
        (replace(masks(0), protocol={"threshold": 0.3}), None, "threshold is 0.5 in one and 0.3"),
        (saliency(0.1, 0), None, "different kinds"),
        (masks(0), "ods", "Use f1, iou"),
    ],
)
def test_results_that_cannot_be_compared(other, key, message):
    with pytest.raises(UserError, match=message):
        compare_results([masks(0)], [other], key)


def test_command(tmp_path, capsys):
    folders = [str(tmp_path / name) for name in ("a0", "a1", "b0", "b1")]
    for seed, (folder, gain) in enumerate(zip(folders, [0.05, 0.05, 0, 0], strict=True)):
        save_result(masks(gain, seed), folder)
    flags = ["--resamples", str(RESAMPLES), "--save_dir", str(tmp_path)]
    assert run_command("compare", ["--a", *folders[:2], "--b", *folders[2:], *flags]) == 0
    record = json.loads((tmp_path / "comparison.json").read_bytes())
    assert record["verdict"] == "supported" and len(record["a_scores"]) == 2
    assert run_command("compare", [folders[2], folders[0], *flags]) == 0
    assert "contradicted" in capsys.readouterr().out
    assert run_command("compare", ["--a", folders[0], folders[0], "--b", folders[2]]) == 1
    assert run_command("compare", folders[:3]) == 1
    assert run_command("compare", [folders[0], str(tmp_path)]) == 1


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("metrics.json", b'{"format_version": 99}', "format version 99"),
        ("metrics.json", b'{"format', "metrics.json cannot be read"),
        ("counts.npz", b"PK\x03\x04", "counts.npz cannot be read"),
    ],
)
def test_damaged_results_are_named(tmp_path, file, content, message):
    save_result(masks(0), tmp_path)
    (tmp_path / file).write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_result(tmp_path)
