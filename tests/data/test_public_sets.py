import gzip
import random

import numpy as np
import pytest
import scipy.io
from paddleseg.transforms import Normalize

from ppseg_repro.data.base import PairCache
from ppseg_repro.data.bsds import BSDS500
from ppseg_repro.data.colour import RandomColorJitter, RandomGaussianNoise
from ppseg_repro.data.geometry import RandomWarp
from ppseg_repro.data.saliency import DUTSTrain, SaliencyTestSet
from ppseg_repro.data.scenes import GeneratedScenes
from ppseg_repro.data.tongues import BioHitTongues
from ppseg_repro.data.vessels import ChaseVessels, DriveVessels, StareVessels
from ppseg_repro.errors import UserError
from ppseg_repro.io.edge_truth import read_edge_truth
from ppseg_repro.io.images import read_photo
from ppseg_repro.io.masks import read_mask

PHOTO = np.full((24, 32, 3), 90)


def names(dataset):
    return [sample.name for sample in dataset.samples]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("PPSEG_REPRO_DATA", str(tmp_path))
    return tmp_path


@pytest.fixture
def bsds(data, save):
    """The original archive's layout. Column c of a photo is marked by 4 − c of four annotators."""
    root = data / "BSDS500/BSR/BSDS500/data"
    cells = np.empty((1, 4), object)
    for annotator in range(4):
        marks = np.tile(np.arange(32) <= annotator, (24, 1))
        cells[0, annotator] = {"Boundaries": marks.astype(np.uint8)}
    for number, split in enumerate(["train", "val", "test"]):
        save(root / f"images/{split}/{number}.jpg", PHOTO)
        (root / f"images/{split}/Thumbs.db").write_bytes(b"litter")
        (root / "groundTruth" / split).mkdir(parents=True)
        scipy.io.savemat(root / f"groundTruth/{split}/{number}.mat", {"groundTruth": cells})
    return root


def test_bsds_labels_are_the_majority_or_the_mean(bsds):
    assert BSDS500()[0]["label"][0, :5].tolist() == [1, 1, 0, 0, 0]
    soft = BSDS500(labels="mean")
    assert soft[0]["label"][0, :5].tolist() == [1, 0.75, 0.5, 0.25, 0]
    assert soft.class_frequencies()[1] == pytest.approx(2.5 / 32)
    assert soft.read_truth(soft.samples[0]).label.shape == (4, 24, 32)


def test_a_partial_copy_says_so(bsds):
    dataset = BSDS500(mode="trainval", dataset_root=bsds)
    assert names(dataset) == ["0", "1"]
    assert dataset.notes() == ["This copy of BSDS500 trainval has 2 photos; the original has 300."]


def test_the_checksum_follows_content_and_not_place(bsds, data, save):
    before = BSDS500().checksum()
    moved = bsds.rename(data / "elsewhere")
    assert BSDS500(dataset_root=moved).checksum() == before
    save(moved / "images/train/0.jpg", PHOTO + 9)
    assert BSDS500(dataset_root=moved).checksum() != before


def test_sod_takes_its_photos_from_bsds(bsds, data, save, square):
    save(data / "SOD/masks/1.png", square * 255)
    assert SaliencyTestSet(name="SOD").samples[0].image == bsds / "images/val/1.jpg"


@pytest.mark.parametrize(
    ("name", "photos", "masks"),
    [
        ("DUTS-TE", "DUTS-TE/DUTS-TE-Image", "DUTS-TE/DUTS-TE-Mask"),
        ("DUT-OMRON", "DUT-OMRON-image", "pixelwiseGT-new-PNG"),
        ("HKU-IS", "imgs", "gt"),
        ("ECSSD", "images", "ground_truth_mask"),
        ("PASCAL-S", "datasets/imgs/pascal", "datasets/masks/pascal"),
    ],
)
def test_saliency_sets_as_downloaded(data, save, name, photos, masks):
    mask = np.tile([0, 128, 129, 255], (24, 8))
    save(data / name / photos / "a.jpg", PHOTO)
    save(data / name / masks / "a.png", mask)
    save(data / name / masks / "a.jpg", PHOTO)
    dataset = SaliencyTestSet(name=name)
    np.testing.assert_array_equal(dataset.read_truth(dataset.samples[0]).label, mask > 128)


@pytest.mark.parametrize("mended_already", [False, True])
def test_original_tongues_are_mended_once(data, save, square, mended_already):
    root = data / "TongeImageDataset"
    for number in range(1, 301):
        inverted = number in (266, 278, 284) and not mended_already
        save(root / f"dataset/{number}.bmp", PHOTO)
        save(root / f"groundtruth/mask/{number}.bmp", (square ^ inverted) * 255)
    dataset = BioHitTongues()
    index = names(dataset).index("278")
    np.testing.assert_array_equal(dataset[index]["label"], square)
    np.testing.assert_array_equal(dataset.read_truth(dataset.samples[index]).label, square)
    report = ["Inverted tongue masks were mended: 266, 278, 284."]
    assert dataset.notes() == ([] if mended_already else report)


def test_stare_is_read_packed_or_unpacked_and_refused_if_incomplete(data, save, square):
    save(data / "STARE/stare-images/im0139.ppm", PHOTO)
    label = save(data / "STARE/labels-ah/im0139.ah.ppm", square * 255)
    label.with_suffix(".ppm.gz").write_bytes(gzip.compress(label.read_bytes()))
    label.unlink()
    np.testing.assert_array_equal(StareVessels(mode="val")[0]["label"], square[None])
    with pytest.raises(UserError, match="im0001.*incomplete"):
        StareVessels()


def test_drive_without_test_labels_says_why(data):
    for folder in ("images", "1st_manual", "mask"):
        (data / "DRIVE/training" / folder).mkdir(parents=True)
    with pytest.raises(UserError, match="no test labels"):
        DriveVessels(mode="test")


def test_scenes_are_fixed_and_differ_between_splits():
    def checksum(**settings):
        return GeneratedScenes(count=2, **settings).checksum()

    assert checksum() == checksum()
    assert len({checksum(), checksum(mode="val"), checksum(mode="test"), checksum(seed=1)}) == 4


def test_written_scenes_have_their_outlines_where_the_colour_changes(tmp_path):
    scenes = GeneratedScenes(mode="test", count=3)
    scenes.write(tmp_path)
    for sample in scenes.samples:
        photo, truth = read_photo(tmp_path / sample.image), read_edge_truth(tmp_path / sample.label)
        np.testing.assert_array_equal(photo, scenes.read_photo(sample))
        np.testing.assert_array_equal(truth, scenes.read_truth(sample).label)
        hue_change = np.hypot(*np.gradient(np.diff(photo.astype(float)), axis=(0, 1))).sum(axis=2)
        assert hue_change[truth[0]].mean() > 2 * hue_change[~truth[0]].mean()


def test_the_seed_alone_fixes_an_item():
    chain = [RandomWarp(64, rotation=30), RandomColorJitter(0.3), RandomGaussianNoise(prob=1)]
    scenes = GeneratedScenes([*chain, Normalize()], count=1)

    def item(seed):
        random.seed(seed)
        return scenes[0]["img"].tobytes()

    assert item(1) == item(1) != item(2)


def test_the_cache_decodes_once_and_stops_at_its_capacity():
    decoded = []

    def decode(index):
        decoded.append(index)
        return np.zeros(30, np.uint8), np.zeros(10, np.uint8)

    cache = PairCache(100)
    for index in [0, 1, 2, 0, 1, 2]:
        cache.get(index, decode)
    assert decoded == [0, 1, 2, 2]


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        (BSDS500, {"train": 200, "val": 100, "test": 200}),
        (DriveVessels, {"train": 18, "val": 2, "test": 20}),
        (StareVessels, {"train": 9, "val": 1, "test": 10}),
        (ChaseVessels, {"train": 18, "val": 2, "test": 8}),
        (BioHitTongues, {"train": 210, "val": 30, "test": 60}),
    ],
)
def test_real_splits_are_disjoint_and_readable(real_data, kind, sizes):
    splits = {mode: kind([RandomWarp(32)], mode) for mode in sizes}
    assert {mode: len(split) for mode, split in splits.items()} == sizes
    assert len({name for split in splits.values() for name in names(split)}) == sum(sizes.values())
    assert names(kind(mode="trainval")) == names(splits["train"]) + names(splits["val"])
    assert splits["train"][0]["label"].shape == (32, 32)
    test, sample = splits["test"], splits["test"].samples[0]
    assert test.read_truth(sample).label.shape[-2:] == test.read_photo(sample).shape[:2]


def test_a_childs_eyes_stay_together():
    children = [{name[:-1] for name in split} for split in ChaseVessels.SPLITS.values()]
    assert sum(map(len, children)) == len(set.union(*children)) == 14


def test_real_tongues_have_four_test_groups_and_three_mended_masks(real_data):
    groups = [sample.group for sample in BioHitTongues(mode="test").samples]
    assert [groups.count(f"group_{number}") for number in range(1, 5)] == [15] * 4
    train = BioHitTongues()
    for name in ("266", "278", "284"):
        assert 0.05 < train[names(train).index(name)]["label"].mean() < 0.4


def test_real_saliency_sets(real_data):
    train, val = DUTSTrain(), DUTSTrain(mode="val")
    assert not set(names(train)) & set(names(val))
    assert len(val) / (len(train) + len(val)) == pytest.approx(0.04, abs=0.002)
    held = {sample.image.read_bytes() for sample in val.samples}
    assert not any(sample.image.read_bytes() in held for sample in train.samples)
    assert train[0]["label"].dtype == np.float32
    sod = SaliencyTestSet(name="SOD")
    assert len(sod) == 300 and not sod.notes()


@pytest.mark.parametrize("kind", [StareVessels, ChaseVessels])
def test_derived_fields_of_view_match_published_ones(real_data, reference, kind):
    published = iter(sorted((reference / "vessels/fov" / kind.SOURCE.name).iterdir()))
    for dataset in (kind(mode="trainval"), kind(mode="test")):
        for sample in dataset.samples:
            ours, theirs = dataset.read_truth(sample).region, read_mask(next(published))
            assert (ours & theirs).sum() / (ours | theirs).sum() > 0.97, sample.name
