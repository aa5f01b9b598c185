import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ppseg_repro.data.own import FolderDataset, ListDataset
from ppseg_repro.errors import UserError
from ppseg_repro.io.samples import Sample
from ppseg_repro.io.splits import hold_out, shuffled_by_name


def names(dataset):
    return [sample.name for sample in dataset.samples]


def label_of(dataset, name):
    return dataset[names(dataset).index(name)]["label"]


@pytest.fixture
def folders(tmp_path, make_pairs):
    return make_pairs(tmp_path, ["a", "b c", "舌头"])


def test_one_folder_is_split_the_same_way_everywhere(tmp_path, make_pairs):
    folders = make_pairs(tmp_path, range(20))
    train, val = FolderDataset(**folders), FolderDataset(mode="val", **folders)
    assert names(val) == ["8", "9"]
    assert sorted(map(int, names(train) + names(val))) == list(range(20))
    assert "18 photos train and 2 validate" in train.notes()[0]


@pytest.fixture(scope="module")
def forty_files(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("file") / "photo" for _ in range(40)]
    for size, path in enumerate(paths):
        path.write_bytes(bytes(size))
    return paths


@given(texts=st.sets(st.integers().map(str), min_size=3, max_size=40))
def test_adding_a_photo_moves_at_most_one_other(forty_files, texts):
    samples = [
        Sample(text, path, Path()) for text, path in zip(sorted(texts), forty_files, strict=False)
    ]
    (train, val, _), before = hold_out(samples, 0.2), hold_out(samples[:0:-1], 0.2).val
    assert train and val and sorted(train + val) == samples
    assert len((set(val) ^ set(before)) - {samples[0]}) <= 1


def test_copies_of_a_photo_stay_on_one_side(tmp_path, make_pairs):
    folders = make_pairs(tmp_path, "abcdef")
    for path in list(tmp_path.glob("*/*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem} - Copy"))
    val = names(FolderDataset(mode="val", val_share=0.5, **folders))
    assert len(val) == 6 and len({name[0] for name in val}) == 3


def test_given_val_and_test_folders_are_used_whole(folders, tmp_path, make_pairs):
    for split, stems in {"val": "xy", "test": "z"}.items():
        folders |= {f"{split}_{k}": v for k, v in make_pairs(tmp_path / split, stems).items()}
    sizes = [len(FolderDataset(mode=m, **folders)) for m in ("train", "val", "trainval", "test")]
    assert sizes == [3, 2, 5, 1]


@pytest.mark.parametrize("kind", ["0/1", "1-bit", "RGB", "JPEG"])
def test_masks_however_saved_give_one_label(folders, square, save, kind):
    path = folders["masks"] / "a.png"
    if kind == "JPEG":
        path.unlink()
        save(path.with_suffix(".JPG"), square * 255)
    elif kind == "1-bit":
        Image.fromarray(square > 0).save(path)
    else:
        save(path, square if kind == "0/1" else np.dstack([square * 255] * 3))
    (folders["images"] / "Thumbs.db").touch()
    (folders["images"] / "._a.png").touch()
    dataset = FolderDataset(mode="trainval", **folders)
    assert all(np.array_equal(label_of(dataset, name), square) for name in names(dataset))


def test_255_is_ignored_throughout_a_set_of_indices(folders, square, save):
    outlined = square.copy()
    outlined[0] = 255
    save(folders["masks"] / "a.png", outlined)
    save(folders["masks"] / "舌头.png", square)
    dataset = FolderDataset(mode="trainval", **folders)
    np.testing.assert_array_equal(label_of(dataset, "a"), outlined)
    np.testing.assert_array_equal(label_of(dataset, "b c"), square * 255)


def test_one_mask_among_many_tells_that_255_is_ignored(tmp_path, make_pairs, square, save):
    folders = make_pairs(tmp_path, range(100))
    samples = shuffled_by_name(FolderDataset(mode="trainval", **folders).samples)
    for sample in samples[:-2]:
        save(sample.label, square)
    save(samples[-1].label, np.where(square, 1, 255))
    dataset = FolderDataset(mode="trainval", **folders)
    np.testing.assert_array_equal(label_of(dataset, samples[-2].name), square * 255)


def test_the_training_masks_tell_what_255_means_in_a_scored_split(folders, tmp_path, square, save):
    save(folders["masks"] / "a.png", np.where(square, 1, 255))
    (tmp_path / "train.txt").write_text("images/a.png masks/a.png")
    empty = {f"test_{kind}": folder / "b c.png" for kind, folder in folders.items()}
    for dataset in (
        listed(tmp_path, "images/b c.png masks/b c.png", "val", train_path=tmp_path / "train.txt"),
        FolderDataset(mode="test", **{k: v / "a.png" for k, v in folders.items()}, **empty),
        FolderDataset(mode="test", ignore_255=True, **empty),
    ):
        np.testing.assert_array_equal(dataset.read_truth(dataset.samples[0]).label, square * 255)


def test_only_255_is_ignored_in_such_a_set(folders, square, save):
    save(folders["masks"] / "a.png", square * 38)
    dataset = FolderDataset(mode="trainval", ignore_255=True, **folders)
    np.testing.assert_array_equal(label_of(dataset, "a"), square)


def test_a_stray_1_does_not_hide_the_other_masks_foreground(folders, square, save):
    stray = square * 255
    stray[0, 0] = 1
    save(folders["masks"] / "a.png", stray)
    with pytest.raises(UserError, match="a.png holds the values 0, 1, 255"):
        FolderDataset(mode="trainval", **folders)


def test_more_classes_are_indices(folders, square, save):
    labels = square * 2
    labels[0], labels[1] = 1, 255
    for path in folders["masks"].iterdir():
        save(path, labels)
    dataset = FolderDataset(num_classes=4, **folders)
    np.testing.assert_array_equal(dataset[0]["label"], labels)
    assert dataset.class_frequencies() * 23 * 32 == pytest.approx([560, 32, 144, 0])


def test_edge_maps_may_be_dark_on_white(folders, save):
    line = np.eye(24, 32)
    save(folders["masks"] / "a.png", 255 - 255 * line)
    dataset = FolderDataset(mode="trainval", task="edges", **folders)
    np.testing.assert_array_equal(label_of(dataset, "a"), line)
    assert dataset.read_truth(dataset.samples[0]).label.shape == (1, 24, 32)


def test_a_photo_turned_by_exif_meets_its_upright_mask(folders, square, save):
    exif = Image.Exif()
    exif[274] = 6
    (folders["images"] / "a.png").unlink()
    save(folders["images"] / "a.jpg", np.rot90(square * 255), exif=exif)
    dataset = FolderDataset(mode="trainval", **folders)
    item = dataset[names(dataset).index("a")]
    np.testing.assert_array_equal(item["img"][0] > 127, item["label"])


@pytest.mark.parametrize(("shape", "cause"), [((12, 16), "photo's size"), ((32, 24), "rotated")])
def test_a_mask_of_another_size_is_refused_before_training(folders, save, shape, cause):
    save(folders["masks"] / "a.png", np.zeros(shape))
    with pytest.raises(UserError, match=f"a.png is {shape[1]}×{shape[0]}.*{cause}"):
        FolderDataset(mode="trainval", **folders)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: {"masks": None}, "`masks`"),
        (lambda f: {"masks": f["images"]}, "its own label"),
        (lambda f: {"mode": "test"}, "`test_images`"),
        (lambda f: {"val_share": 10}, "between 0 and 1"),
        (lambda f: {"num_classes": 1}, "counts the background"),
        (lambda f: {"task": "edge"}, "edges"),
        (lambda f: {key: folder / "a.png" for key, folder in f.items()}, "too few"),
    ],
)
def test_wrong_settings_are_refused(folders, change, message):
    with pytest.raises(UserError, match=message):
        FolderDataset(**folders | change(folders))


def listed(root, content, mode="train", **settings):
    path = root / "list.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return ListDataset(mode=mode, dataset_root=root, **{f"{mode}_path": path}, **settings)


@pytest.mark.parametrize(
    ("line", "separator"),
    [
        ("images/{0}.png masks/{0}.png\n", " "),
        ("images\\{0}.png masks\\{0}.png\r\n\r\n", " "),
        ("  images/{0}.png \t masks/{0}.png \n", " "),
        ('"images/{0}.png" "masks/{0}.png"\n', " "),
        ("images/{0}.png, masks/{0}.png\n", ","),
        ("{1}/images/{0}.png|{1}/masks/{0}.png\n", "|"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_list_files_as_people_save_them(folders, tmp_path, square, line, separator, encoding):
    text = "".join(line.format(name, tmp_path) for name in ["舌头", "b c"])
    dataset = listed(tmp_path, text.encode(encoding), separator=separator)
    assert names(dataset) == ["舌头", "b c"]
    np.testing.assert_array_equal(dataset[1]["label"], square)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("images/a.png masks/a.png\nimages/a.png masks/z.png", "line 2: the label .*z.png"),
        ("images/z.png masks/a.png", "line 1: the photo .*z.png"),
        ("images/a.png", "does not name a photo and a label"),
        ("images/a.png,masks/a.png", "parted by ' '"),
        ("images/舌头.png masks/舌头.png".encode("gbk"), "Save it as UTF-8"),
        ("images/a.png masks/a.png".encode("utf-16"), "Save it as UTF-8"),
        ("\n", "lists no files"),
        ("images/a.png masks/a.png\n" * 2, "2 times"),
    ],
)
def test_a_faulty_list_is_refused_with_its_cause(folders, tmp_path, content, message):
    with pytest.raises(UserError, match=f"list.txt.*{message}"):
        listed(tmp_path, content, mode="val")


def test_listed_photos_with_one_stem_get_different_names(tmp_path, make_pairs):
    for city in "xy":
        make_pairs(tmp_path / city, ["1"])
    text = "x/images/1.png x/masks/1.png\ny/images/1.png y/masks/1.png"
    assert names(listed(tmp_path, text)) == ["1~1", "1~2"]
