"""What a network gets of a scan."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import zoom

from ppseg_repro.data import base, spill
from ppseg_repro.data.patches import RandomIntensity, RandomPatch
from ppseg_repro.data.scan_plan import planned, resampled
from ppseg_repro.data.scans import ScanFolder
from ppseg_repro.errors import UserError
from ppseg_repro.inference.tiles import run_tiled
from ppseg_repro.io.scans import Scan
from ppseg_repro.weights.record import ScanPlan
from tests.clinic import write_task

sizes = st.tuples(*[st.integers(2, 12)] * 3)


def item_of(label, spacing=(1, 1, 1)):
    image, places = label[None].astype(np.float32), [np.argwhere(label == 1)]
    return {"img": image, "label": label, "spacing": spacing, "foreground": places}


@given(sizes, sizes)
def test_resampling_is_trilinear(before, after):
    values = np.random.default_rng(0).random(before, np.float32)
    expected = zoom(values, np.divide(after, before), order=1, grid_mode=True, mode="nearest")
    np.testing.assert_allclose(resampled(values, after), expected, atol=1e-5)


def test_mri_loses_its_units_and_ct_keeps_them():
    values = np.random.default_rng(0).normal(50, 200, (4, 6, 8)).astype(np.float32)
    plan = ScanPlan((1, 1, 1), (None, (-100, 300)), (0, 1))
    mri, ct = planned(Scan(np.stack([values * 1e4 + 7, values]), (1, 1, 1)), plan)
    np.testing.assert_allclose(mri, (values - values.mean()) / values.std(), atol=1e-5)
    np.testing.assert_allclose(ct, values.clip(-100, 300) / 100 - 1, atol=1e-5)
    assert planned(Scan(np.stack([values] * 2), (3, 1, 0.5)), plan).shape == (2, 12, 6, 4)
    with pytest.raises(UserError, match="past the limit"):
        planned(Scan(np.stack([values] * 2), (900,) * 3), plan)


@given(st.integers(0, 99))
def test_a_turned_ball_stays_round_in_millimetres_under_its_label(seed):
    np.random.seed(seed)
    spacing = np.array([2, 1, 1])
    radii = np.linalg.norm((np.indices((15, 29, 29)).T - [7, 14, 14]) * spacing, axis=-1).T
    patch = RandomPatch([15, 29, 29], rotation=90, flips=["left_right"])
    found = patch(item_of((radii < 9).astype(np.uint8), spacing))
    assert (found["label"][radii < 7.5] == 1).all() and (found["label"][radii > 10.5] != 1).all()
    clear = abs(found["img"][0] - 0.5) > 1e-3
    assert ((found["img"][0] > 0.5) == (found["label"] == 1))[clear].all()


def test_patches_favour_the_foreground_and_ignore_the_outside():
    np.random.seed(0)
    label = np.zeros((60, 60, 4), np.uint8)
    label[50, 3, 1] = 1
    for share, low, high in [(0, 0, 3), (0.5, 35, 65), (1, 100, 100)]:
        patches = [RandomPatch(6, foreground=share)(item_of(label))["label"] for _ in range(100)]
        assert low <= sum((each == 1).any() for each in patches) <= high
        assert {np.count_nonzero(each == 255) for each in patches} == {72}


def test_flips_and_intensities():
    np.random.seed(0)
    label = np.zeros((3, 3, 3), np.uint8)
    label[0, 0, 0] = 1
    flip = RandomPatch(3, flips=["left_right"])
    assert {int(flip(item_of(label))["label"].argmax()) for _ in range(20)} == {0, 2}
    changed = np.array([RandomIntensity(0.2, 0.1)(item_of(label))["img"] for _ in range(50)])
    assert 0.15 < abs(changed[..., -1]).max() <= 0.2
    assert 0.08 < abs(changed[..., 0, 0, 0] - changed[..., 0, 0, 1] - 1).max() <= 0.1001


@pytest.mark.parametrize(("spared", "reads"), [(0, 1), (2**60, 2)])
def test_scans_past_the_cache_are_kept_on_a_disk_with_room(tmp_path, monkeypatch, spared, reads):
    folders = {"images": write_task(tmp_path) / "imagesTr", "masks": tmp_path / "labelsTr"}
    expected = [ScanFolder(**folders)[index] for index in (0, 1)]
    monkeypatch.setattr(base, "CACHE_BYTES", 0)
    monkeypatch.setattr(spill, "_SPARED_BYTES", spared)
    dataset, seen = ScanFolder(**folders), []
    monkeypatch.setattr(
        dataset, "read_photo", lambda s, r=dataset.read_photo: seen.append(s) or r(s)
    )
    for index in (0, 1, 0, 1):
        np.testing.assert_equal(dataset[index], expected[index])
    assert len(seen) == 2 * reads


def test_tiles_of_a_volume_leave_no_seam():
    volume, shapes = np.random.default_rng(0).random((1, 1, 140, 130, 140), np.float32), []
    np.testing.assert_allclose(
        run_tiled(lambda x: shapes.append(x.shape) or x, volume), volume, 1e-5
    )
    assert len(shapes) == 8 and np.max(shapes) == 112
