import pytest

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import list_files
from ppseg_repro.io.pairing import match_files


def pair_folders(first, second):
    files = list_files(first)
    return {
        files[name].name: path.name for name, path in match_files(files, list_files(second)).items()
    }


def folder(path, names):
    path.mkdir()
    for name in names.split("|"):
        (path / name).touch()
    return path


def test_litter_is_passed_over(tmp_path):
    files = folder(tmp_path / "a [1]", "舌 1.JPG|b.ppm.gz|Thumbs.db|._b.png|.DS_Store|notes.txt")
    (files / "folder.png").mkdir()
    assert list(list_files(files)) == ["b", "舌 1"]


def test_two_files_with_one_stem_need_a_pattern(tmp_path):
    files = folder(tmp_path / "a", "x.jpg|x.png")
    with pytest.raises(UserError, match=r"x.jpg and x.png have the same stem.*\*.png"):
        list_files(files)
    assert list_files(files / "*.png") == {"x": files / "x.png"}


def test_empty_and_missing_folders(tmp_path):
    folder(tmp_path / "test", "Thumbs.db")
    with pytest.raises(UserError, match="has no .png"):
        list_files(tmp_path)
    with pytest.raises(UserError, match="typo does not exist"):
        list_files(tmp_path / "typo")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("01_test.png|02_test.png", "01_manual1.gif|02_manual1.gif"),
        ("01_manual2.gif|02_manual2.gif", "01_test_mask.gif|02_test_mask.gif"),
        ("im0001.png|im0002.png", "im0001.ah.ppm.gz|im0002.ah.ppm.gz"),
        ("Image_01L.png|Image_01R.png", "Image_01L_1stHO.png|Image_01R_1stHO.png"),
        ("1.png|10.png|1_2.png", "1_mask.png|10_mask.png|1_2_mask.png"),
        ("img_1.jpg|img_2.jpg", "mask_1.png|mask_2.png"),
        ("cat_my_net.png|dog_my_net.png", "cat.png|dog.png"),
        ("a.png|a_mask.png", "a.bmp|a_mask.bmp"),
        ("crack_001_0000.png|crack_002_0000.png", "crack_001.png|crack_002.png"),
        ("caf\u00e9.png", "cafe\u0301.png"),
    ],
)
def test_names_pair_as_data_sets_give_them(tmp_path, first, second):
    found = pair_folders(folder(tmp_path / "a", first), folder(tmp_path / "b", second))
    assert found == dict(zip(first.split("|"), second.split("|"), strict=True))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("1.png|2.png", "1.png", "no file for 1 .*2.png"),
        ("1.png", "1.png|2.png", "no file for 1 .*2.png"),
        ("a_0000.png|a_0001.png", "a.png", "a_0001 is not channel 0000"),
        ("1.png", "10.png", "no file"),
        ("a_1.png", "a_2.png", "no file"),
        ("a.png", "a_2.png", "no file"),
        ("a_left.png|b_left.png", "a_right.png|b_right.png", "no file"),
        ("01_test.png", "01_manual1.gif|01_manual2.gif", "01_manual2.gif.*ambiguous"),
        ("Image_01L.png", "Image_01L.jpg|Image_01L_1stHO.png", r"ambiguous.*\*_1stHO.png"),
    ],
)
def test_incomplete_or_ambiguous_pairings_are_refused(tmp_path, first, second, message):
    with pytest.raises(UserError, match=message):
        pair_folders(folder(tmp_path / "a", first), folder(tmp_path / "b", second))
