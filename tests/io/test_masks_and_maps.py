import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from scipy.ndimage import gaussian_filter

from ppseg_repro.errors import UserError
from ppseg_repro.io.labels import LabelReader
from ppseg_repro.io.masks import read_labels, read_mask
from ppseg_repro.io.score_maps import are_binary_masks, check_same_size, read_score_map

MASK = np.zeros((40, 60), bool)
MASK[9:30, 13:41] = True
ONES = MASK.astype(np.uint8)
CLASSES = ONES + (ONES & (np.arange(60) > 30))
LEVELS = np.random.default_rng(0).integers(256, size=MASK.shape, dtype=np.uint8)
BLACK, WHITE, DARK_RED, GREEN = (0, 0, 0), (255, 255, 255), (128, 0, 0), (0, 128, 0)


def read_soft_mask(path):
    return LabelReader("saliency").target(path)


def read_salient_mask(path):
    return LabelReader("saliency").truth(path)


def indexed(indices, *colours):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def painted(*colours, indices=ONES):
    return np.array(colours, np.uint8)[indices]


def saved(path, content):
    if path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".mat":
        savemat(path, content)
    else:
        (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path)
    return path


SHARP_MASKS = {
    "ones.png": ONES,
    "white.PNG": ONES * 255,
    "one_bit.png": MASK,
    "deep.png": MASK.astype(np.uint16) * 65535,
    "deep_ones.png": MASK.astype(np.uint16),
    "float.tif": MASK.astype(np.float32),
    "booleans.npy": MASK,
    "integers.npy": MASK.astype(int),
    "second_observer.gif": indexed(ONES, (4, 2, 4), (252, 254, 252)),
    "inverted_palette.gif": indexed(1 - ONES, WHITE, BLACK),
    "red_first.png": indexed(1 - ONES, (255, 0, 0), BLACK),
    "voc.png": indexed(ONES, BLACK, DARK_RED, GREEN),
    "pseudo_colour.png": indexed(ONES, DARK_RED, GREEN),
    "own_palette.png": indexed(ONES, (120, 120, 120), (6, 230, 230)),
    "rgb.png": painted(BLACK, WHITE),
    "rgb_ones.png": painted(BLACK, (1, 1, 1)),
    "rgb_voc.png": painted(BLACK, DARK_RED),
    "viridis.png": painted((68, 1, 84, 255), (253, 231, 36, 255)),
    "opaque.png": painted((*BLACK, 255), (*WHITE, 255)),
    "black_paint.png": painted((*WHITE, 0), (*BLACK, 255)),
    "white_paint.png": painted((*WHITE, 0), (*WHITE, 255)),
}
SOFT_MASKS = {
    "anti_aliased.png": np.maximum(gaussian_filter(ONES * 255, 0.6), ONES * 200),
    "grey.jpg": ONES * 255,
    "rgb.jpg": painted(BLACK, WHITE),
    "grey_voc.png": ONES * 38,
}


@pytest.mark.parametrize("name", SHARP_MASKS | SOFT_MASKS)
def test_every_kind_of_mask_gives_the_clean_one(tmp_path, name):
    path = saved(tmp_path / name, (SHARP_MASKS | SOFT_MASKS)[name])
    for mask in (read_mask(path), LabelReader().truth(path), read_salient_mask(path)):
        assert np.array_equal(mask, MASK)
    assert np.array_equal(read_soft_mask(path) > 0.5, MASK)


@pytest.mark.parametrize("name", SHARP_MASKS)
def test_every_kind_of_mask_serves_as_a_prediction(tmp_path, name):
    scores = read_score_map(saved(tmp_path / name, SHARP_MASKS[name]))
    assert np.abs(scores - MASK).max() < 0.02


def test_red_jpeg_mask(tmp_path):
    path = saved(tmp_path / "red.jpg", painted(BLACK, (255, 0, 0)))
    assert (read_mask(path) == MASK).mean() > 0.99


@pytest.mark.parametrize(
    ("image", "foreground"),
    [
        (ONES * 0, False),
        (indexed(ONES * 0, (4, 2, 4)), False),
        (indexed(ONES * 0, DARK_RED, GREEN), False),
        (indexed(ONES * 0, WHITE, (255, 0, 0)), False),
        (indexed(ONES * 0, (120, 120, 120), (6, 230, 230)), False),
        (indexed(ONES * 0, (255, 0, 0)), True),
        (painted((*WHITE, 0), (*WHITE, 0)), False),
        (ONES * 0 + 1, True),
        (ONES * 0 + 255, True),
        (indexed(ONES * 0 + 1, BLACK, DARK_RED), True),
    ],
)
def test_empty_and_full_masks(tmp_path, image, foreground):
    assert (read_mask(saved(tmp_path / "flat.png", image)) == foreground).all()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (CLASSES, "0, 1, 2"),
        (ONES + 1, "not clear"),
        (painted(0, 128, 255, indices=CLASSES), "0, 128, 255"),
        (painted(0, 1, 255, indices=CLASSES), "0, 1, 255"),
        (painted(BLACK, DARK_RED, GREEN, indices=CLASSES), "several colours"),
        (painted(WHITE, (255, 0, 0)), "several colours"),
        (LEVELS, "like a photo"),
    ],
)
def test_ambiguous_masks_are_refused(tmp_path, image, cause):
    with pytest.raises(UserError, match=f"odd.png.*{cause}"):
        read_mask(saved(tmp_path / "odd.png", image))


def test_soft_masks_keep_their_greys(tmp_path):
    path = saved(tmp_path / "soft.png", LEVELS)
    assert np.allclose(read_soft_mask(path), LEVELS / 255)
    assert np.array_equal(read_salient_mask(path), LEVELS > 128)


def test_two_classes_with_ignored_pixels(tmp_path):
    labels = painted(0, 1, 255, indices=CLASSES)
    path, reader = saved(tmp_path / "a.png", labels), LabelReader()
    reader.settle([path])
    assert np.array_equal(reader.truth(path), labels)


@pytest.mark.parametrize(
    "image",
    [
        CLASSES,
        CLASSES.astype(np.uint16),
        np.dstack([CLASSES] * 3),
        indexed(CLASSES, BLACK, DARK_RED, GREEN),
        indexed(CLASSES, WHITE, (9, 9, 200), BLACK),
    ],
)
def test_labels_of_three_classes(tmp_path, image):
    assert np.array_equal(read_labels(saved(tmp_path / "a.png", image), 3), CLASSES)


@pytest.mark.parametrize("labels", [ONES * 0, ONES * 2])
def test_a_palette_file_may_lack_its_coloured_classes(tmp_path, labels):
    path = saved(tmp_path / "a.png", indexed(labels, WHITE, (9, 9, 200), BLACK))
    assert np.array_equal(read_labels(path, 3), labels)


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("a.png", CLASSES * 2, "the value 4"),
        ("a.jpg", CLASSES, "JPEG"),
        ("a.png", painted(BLACK, DARK_RED, GREEN, indices=CLASSES), "in colour"),
    ],
)
def test_labels_that_are_not_indices(tmp_path, name, image, cause):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_labels(saved(tmp_path / name, image), 3)


SCORE_MAPS = {
    "grey.png": LEVELS,
    "rgb.png": np.dstack([LEVELS] * 3),
    "rgba.png": Image.fromarray(LEVELS).convert("RGBA"),
    "palette.gif": LEVELS,
    "deep.png": LEVELS.astype(np.uint16) * 257,
    "deep.tif": LEVELS.astype(np.uint16) * 257,
    "big_endian.tif": (LEVELS.astype(np.uint16) * 257).astype(">u2"),
    "wide.png": LEVELS.astype(np.uint16),
    "float.tif": (LEVELS / 255).astype(np.float32),
    "batch.npy": LEVELS[None, None] / 255,
    "integers.npy": LEVELS.astype(np.int32),
    "matlab.mat": {"result": LEVELS / 255, "seconds": 3},
}


@pytest.mark.parametrize("name", SCORE_MAPS)
def test_every_kind_of_score_map_gives_the_clean_one(tmp_path, name):
    scores = read_score_map(saved(tmp_path / name, SCORE_MAPS[name]))
    assert np.abs(scores - LEVELS / 255).max() <= (1e-7 if name == "float.tif" else 0)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.npy", LEVELS / 20 - 6, "sigmoid"),
        ("a.npy", LEVELS * 1.0, "divide by 255"),
        ("a.npy", np.where(MASK, np.nan, 0), "NaN"),
        ("a.npy", np.zeros((2, 4, 5)), "shape"),
        ("a.npy", np.array([{"run": "code"}]), "cannot be read"),
        ("a.mat", {"one": LEVELS, "two": LEVELS}, "one matrix"),
        ("a.png", np.dstack([LEVELS, 255 - LEVELS, LEVELS // 2]), "heat map"),
        ("a.gif", np.dstack([LEVELS, 255 - LEVELS, LEVELS // 2]), "heat map"),
    ],
)
def test_maps_that_are_no_probabilities(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_score_map(saved(tmp_path / name, content))


def test_ones_are_a_mask_only_in_a_set_without_greys(tmp_path):
    ones, white, grey = (
        saved(tmp_path / f"{index}.png", image)
        for index, image in enumerate([ONES, ONES * 255, LEVELS])
    )
    assert are_binary_masks([ones, white]) and not are_binary_masks([ones, grey])
    assert read_score_map(ones, ones_are_white=False).max() == 1 / 255


def test_size_message_tells_a_transposed_map():
    with pytest.raises(UserError, match="a is 3×2 pixels, but b is 2×3.*transposed.*--flag"):
        check_same_size((2, 3), (3, 2), "a", "b", transposed_fix="--flag")


def test_drive_field_of_view_is_read_by_its_colours(real_data):
    view = read_mask(real_data / "DRIVE/test/mask/01_test_mask.gif")
    assert view[292, 282] and not view[0, 0]
