"""NIfTI files as users save them."""

import gzip
import itertools
import json

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppseg_repro.errors import UserError
from ppseg_repro.io import scan_labels
from ppseg_repro.io.classes import Classes
from ppseg_repro.io.fingerprints import fingerprint_file
from ppseg_repro.io.folders import SCAN_SUFFIXES, list_files
from ppseg_repro.io.scans import ScanFile, by_case, check_same_grid, read_scan
from tests.clinic import AFFINE, anatomy, save, turned

SCAN, LABEL = anatomy(0)
THREE = Classes.parse({"background": 0, "a": 1, "b": 2})
ORDERS = [
    "".join(codes)
    for pairs in itertools.permutations(["LR", "PA", "IS"])
    for codes in itertools.product(*pairs)
]


def test_slices_are_axial(tmp_path):
    scan = read_scan(save(tmp_path / "a.nii", SCAN))
    np.testing.assert_array_equal(scan.voxels[0], SCAN.T)
    assert scan.spacing == (2, 1.5, 1)


@given(st.sampled_from(ORDERS), st.floats(-0.5, 0.5))
def test_any_axis_order_is_one_anatomy_and_is_written_back_in_place(tmp_path_factory, axes, tilt):
    folder = tmp_path_factory.mktemp("orders")
    affine = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(tilt)) @ AFFINE
    first = save(folder / "a.nii", SCAN, affine)
    other = turned(first, folder / "b.nii.gz", axes)
    np.testing.assert_array_equal(read_scan(other).voxels, read_scan(first).voxels)
    assert read_scan(other).spacing == pytest.approx((2, 1.5, 1), abs=1e-4)
    assert fingerprint_file(first) == fingerprint_file(other)
    check_same_grid(ScanFile(first), ScanFile(other))
    ScanFile(other).write_alike(folder / "c.nii.gz", SCAN.T)
    written, given_ = nibabel.load(folder / "c.nii.gz"), nibabel.load(other)
    np.testing.assert_array_equal(written.affine, given_.affine)
    np.testing.assert_array_equal(written.dataobj, given_.dataobj)


@pytest.mark.parametrize(
    "change", [np.diag([1, 1, 1.2, 1]), np.eye(4) + np.eye(4, k=3), np.diag([-1, 1, 1, 1])]
)
def test_other_geometry_is_refused_by_name(tmp_path, change):
    files = save(tmp_path / "a.nii", SCAN), save(tmp_path / "b.nii", LABEL, change @ AFFINE)
    with pytest.raises(UserError, match=r"a\.nii has .*b\.nii has .*one geometry"):
        check_same_grid(*map(ScanFile, files))


def test_units_scale_factors_and_nan(tmp_path):
    image = nibabel.Nifti1Image(LABEL.astype(np.int16), np.diag([0.001] * 3 + [1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    image.header.set_slope_inter(2, -1024)
    image.to_filename(tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    assert scan.spacing == (2, 1.5, 1) and np.unique(scan.voxels).tolist() == [-1024, -1022, -1020]
    masked = read_scan(save(tmp_path / "b.nii", np.where(LABEL, SCAN, np.nan)))
    np.testing.assert_array_equal(masked.voxels[0], np.where(LABEL, SCAN, 0).T)


@pytest.mark.parametrize("values", [LABEL + 1e-4, LABEL.astype(">i4"), LABEL[..., None]])
def test_labels_of_any_type(tmp_path, values):
    indices = scan_labels.class_indices(ScanFile(save(tmp_path / "a.nii", values)), THREE)
    np.testing.assert_array_equal(indices, LABEL.T)
    assert indices.dtype == np.uint8


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (LABEL / 4, "fractions"),
        (LABEL * 2, "value 4, for which no class"),
        (LABEL - 1.0, "from -1"),
        (np.stack([LABEL] * 2, -1), "2 channels"),
        (LABEL[0], "not a volume"),
    ],
)
def test_faulty_labels_are_refused(tmp_path, values, cause):
    with pytest.raises(UserError, match=f"a.nii.*{cause}"):
        scan_labels.class_indices(ScanFile(save(tmp_path / "a.nii", values)), THREE)


def test_the_limit_is_checked_in_the_header_and_damage_is_named(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    with pytest.raises(UserError, match="huge.nii.gz is 2000×2000×2000; the limits"):
        ScanFile(tmp_path / "huge.nii.gz")
    cut = save(tmp_path / "cut.nii.gz", SCAN)
    cut.write_bytes(cut.read_bytes()[:2000])
    with pytest.raises(UserError, match="cut.nii.gz cannot be read"):
        read_scan(cut)


def test_channels_in_one_file_or_in_numbered_ones(tmp_path):
    together = read_scan(save(tmp_path / "one/a.nii", np.stack([SCAN, -SCAN], -1)))
    save(tmp_path / "two/a_0000.nii.gz", SCAN)
    turned(save(tmp_path / "b.nii", -SCAN), tmp_path / "two/a_0001.nii.gz")
    files = list_files(tmp_path / "two", SCAN_SUFFIXES)
    assert list(by_case(files)) == ["a"]
    np.testing.assert_array_equal(read_scan(by_case(files)["a"]).voxels, together.voxels)
    assert by_case(files, channels=1) == files  # Then they are two scans.
    with pytest.raises(UserError, match="has 2 channels, and needs 3"):
        read_scan(files["a_0000"], 3)


@pytest.mark.parametrize(
    "content",
    [
        {"labels": {"0": "Background", "1": "liver", "4": "tumour"}, "modality": {"0": "CT"}},
        {"labels": {"tumour": 4, "background": 0, "liver": 1}, "channel_names": {"0": "CT"}},
    ],
)
def test_both_forms_of_dataset_json(tmp_path, content):
    (tmp_path / "dataset.json").write_text(json.dumps(content), encoding="utf-8-sig")
    classes, modalities = scan_labels.read_description(tmp_path / "labelsTr")
    assert list(classes.items()) == [("background", 0), ("liver", 1), ("tumour", 4)]
    assert modalities == ["CT"]


def test_undeclared_values_are_classes_unless_255_is_among_them(tmp_path):
    save(tmp_path / "a.nii", anatomy(0, (17, 53))[1])
    assert scan_labels.settle_classes(tmp_path, None, None) == {"background": 0, "17": 17, "53": 53}
    save(tmp_path / "b.nii", anatomy(0, (255,))[1])
    with pytest.raises(UserError, match="whether 255 is a class"):
        scan_labels.settle_classes(tmp_path, None, None)
