"""Volumes through every command."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import yaml
from PIL import Image

from ppseg_repro import load_model
from ppseg_repro.backend.internals import onnx_obstacle
from ppseg_repro.cli.main import run_command
from ppseg_repro.errors import UserError
from ppseg_repro.io.scans import read_scan
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.reports.pictures import class_colours
from ppseg_repro.weights.record import read_record
from tests.clinic import AFFINE, anatomy, save, scans_config, turned, write_task

FIRST = "task/imagesTr/scan0.nii.gz"


def command(*words):
    return run_command(words[0], list(map(str, words[1:])))


def scores(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def has_colour(path, colour):
    return (np.array(Image.open(path).convert("RGB")) == colour).all(axis=2).any()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model that has learned labels 1 and 4, with its data."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_task(Path("task"), marks=(1, 4))
        Path("my.yml").write_text(scans_config(iters=80, save_interval=80))
        assert command("train", "-c", "my.yml", "--save_dir", "run", "--threads", 1) == 0
    return folder


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "here"))


def test_predictions_lie_on_their_scans_in_the_users_values_and_score_as_val_does(here):
    turned(FIRST, "new/turned 颅.nii")
    fine = np.kron(anatomy(0)[0], np.ones((2, 2, 2), np.float32))
    save("new/fine.nii.gz", fine, AFFINE @ np.diag([0.5, 0.5, 0.5, 1]))
    assert command("predict", "run", "new", "--save_dir", "out", "--also", "overlay") == 0
    assert command("predict", "run", "task/imagesTr", "--save_dir", "all") == 0
    plain = nibabel.load("all/scan0.nii.gz")
    assert (np.asarray(plain.dataobj) == anatomy(0, (1, 4))[1]).mean() > 0.98
    other = nibabel.load("out/turned 颅.nii.gz")
    np.testing.assert_array_equal(other.affine, nibabel.load("new/turned 颅.nii").affine)
    np.testing.assert_array_equal(nibabel.as_closest_canonical(other).dataobj, plain.dataobj)
    halved = np.asarray(nibabel.load("out/fine.nii.gz").dataobj)[::2, ::2, ::2]
    assert (halved == np.asarray(plain.dataobj)).mean() > 0.98
    assert has_colour("out/overlay/fine.png", class_colours()[2])

    assert command("val", "--model_path", "run", "--save_dir", "val") == 0
    (name,) = np.load("val/counts.npz")["names"]
    flags = "--gt", "task/labelsTr", "--subset", "--save_dir", "scored"
    assert command("eval_masks", "--pred", f"all/{name}.nii.gz", *flags) == 0
    assert scores("scored")["classes"] == scores("val")["classes"]
    assert command("compare", "val", "scored") == 0
    assert has_colour(f"val/worst/01_{name}.png", (0, 158, 115))


def test_labels_are_the_most_probable_classes(here):
    model, scan = load_model("run"), read_scan(FIRST)
    scan = scan._replace(spacing=(1.3, 2, 0.8))
    assert model(scan).shape == (3, 10, 11, 12)
    np.testing.assert_array_equal(model.labels(scan), model.mask(model(scan)))
    with pytest.raises(UserError, match="takes a scan"):
        model(np.zeros((8, 8, 3), np.uint8))


def test_predict_replaces_only_its_own_files_and_goes_on_past_a_fault(
    here, capsys, file_size_limit
):
    labels = {path: path.read_bytes() for path in Path("task/labelsTr").iterdir()}
    for folder, cause in [("labelsTr", "not written by predict"), ("imagesTr", "holds the data")]:
        assert command("predict", "run", "task/imagesTr", "--save_dir", f"task/{folder}") == 1
        assert cause in capsys.readouterr().err
    assert labels == {path: path.read_bytes() for path in labels}
    with file_size_limit(60):
        assert command("predict", "run", FIRST, "--save_dir", "out") == 1
    assert not list(Path("out").iterdir())
    Path(FIRST).write_bytes(b"cut short")
    for _ in range(2):
        assert command("predict", "run", "task/imagesTr", "--save_dir", "out") == 1
        assert "1 of the scans failed" in capsys.readouterr().err
    assert len(list(Path("out").iterdir())) == 5


def test_the_dashboard_shows_outlines(here, shop, trained):
    pictures = shop.records(trained / "run")
    for tag in ("Image_1/input_truth", "Image_1/output_prediction"):
        Path("shown.png").write_bytes(pictures[tag][0].image.encoded_image_string)
        assert has_colour("shown.png", class_colours()[1])


def test_a_resumed_run_is_exact(clinic):
    clinic.train("whole", stock=False)
    clinic.train("again", "--resume_model", "whole/iter_2", "--num_workers", 1, stock=False)
    assert clinic.tensors("whole/iter_6") == clinic.tensors("again/iter_6")


def test_an_nnunet_folder_of_ct_and_mri_exports_what_it_predicts(shop, monkeypatch):
    for index in range(4):
        scan, label = anatomy(index, marks=(1,))
        save(f"task/imagesTr/c{index}_0000.nii.gz", (scan - 1000).astype(np.int16))
        save(f"task/imagesTr/c{index}_0001.nii.gz", scan * 50)
        save(f"task/labelsTr/c{index}.nii.gz", label.astype(np.float32))
    content = {"channel_names": {"0": " ct", "1": "T2"}, "labels": {"background": 0, "cyst": 1}}
    Path("task/dataset.json").write_text(json.dumps(content))
    shop.write_config(scans_config())
    shop.train("run")
    data = read_record(Path("run/best_model/model.pdparams")).data
    (low, high), second = data.scans.windows
    assert -860 < low < -845 < -835 < high < -820 and second is None
    assert data.class_names == ("background", "cyst") and data.scans.spacing == (2, 1.5, 1)
    scan = read_scan("task/imagesTr/c0_0000.nii.gz")
    shutil.move("task/imagesTr", "scans"), shutil.rmtree("task")
    assert command("predict", "run", "scans", "--save_dir", "out") == 0
    assert sorted(path.name for path in Path("out").iterdir()) == [f"c{n}.nii.gz" for n in range(4)]
    assert command("export", "--model_path", "run", "--save_dir", "model") == 0
    assert yaml.safe_load(Path("model/deploy.yaml").read_text())["Deploy"]["spacing"] == [2, 1.5, 1]
    if not onnx_obstacle():
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        session = onnxruntime.InferenceSession("model/model.onnx")
        for each in (scan, scan._replace(voxels=scan.voxels[:, :5, :1, :8])):
            (found,) = session.run(None, {"x": each.voxels[None]})
            np.testing.assert_allclose(found[0, 1], load_model("run")(each), atol=1e-4)


def test_a_label_that_lies_elsewhere_stops_training_and_is_found_by_check_data(clinic):
    flags = "--images", "task/imagesTr", "--masks", "task/labelsTr", "--save_dir", "checked"
    assert command("check_data", *flags) == command("check_data", "-c", "tiny.yml") == 0
    assert "1×1.5×2 in 6" in Path("checked/report.txt").read_text()
    assert has_colour("checked/contact_sheet.png", class_colours()[2])
    for split in ("val", "train"):
        for sample in Recipe("tiny.yml").dataset(split).samples:
            save(sample.label, anatomy(0)[1], np.eye(4))
        assert "must have one geometry" in clinic.refusal("train")
        assert "Saved" not in clinic.output
    assert command("check_data", *flags) == 1
    assert Path("checked/report.txt").read_text().count("must have one geometry") == 6


def test_a_turned_copy_of_a_training_scan_is_a_leak(clinic):
    for kind in ("images", "labels"):
        turned(f"task/{kind}Tr/scan0.nii.gz", f"held/{kind}/other.nii")
    own = {"dataset_root": "task", "val_images": "held/images", "val_masks": "held/labels"}
    clinic.write_config(scans_config(own_data=own))
    assert "is trained on" in clinic.refusal("train")


def test_scores_are_by_case_and_in_millimetres(shop):
    truth = np.zeros((2, 12, 12, 12), np.uint8)
    truth[0, 2:10, 2:10, 2:6], truth[1, 4:6, 4:6, 4:6], truth[1, 0, 0, 0] = 1, 1, 2
    found = truth.copy()
    found[0] = np.roll(truth[0], 2, axis=2)
    for index in range(2):
        save(f"gt/{index}.nii", truth[index])
        turned(save("scratch.nii", found[index].astype(np.float32)), f"pred/{index}.nii.gz")
    assert command("eval_masks", "--pred", "pred", "--gt", "gt", "--save_dir", "out") == 0
    first, second = (scores("out")["classes"][name] for name in "12")
    assert (first["image_mean_dice"], first["image_mean_hd95"]) == (0.75, 2)
    assert (second["image_mean_dice"], scores("out")["image_mean_dice"]) == (1, 0.875)


@pytest.mark.parametrize("predicted", [0.8, 1, 255])
def test_two_classes_as_probabilities_or_masks(shop, predicted):
    label = anatomy(0, (1,))[1]
    save("gt/a.nii", label), save("pred/a.nii", label * np.float32(predicted))
    assert command("eval_masks", "--pred", "pred", "--gt", "gt", "--save_dir", "out") == 0
    assert scores("out")["image_mean_dice"] == scores("out")["auc"] == 1


def test_transforms_of_the_other_kind_are_refused(clinic):
    option = "train_dataset.transforms=[{type: RandomWarp, size: 8}]"
    with pytest.raises(UserError, match="RandomWarp is no transform for scans"):
        Recipe("tiny.yml", [option]).dataset("train")


def test_weights_without_their_record_are_refused(here):
    shutil.copy("run/best_model/model.pdparams", "bare.pdparams")
    with pytest.raises(UserError, match="does not record the spacing"):
        load_model("my.yml", "bare.pdparams")
