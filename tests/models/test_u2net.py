"""PaddleSeg's classes carry the authors' layer names, so they also stand in for their files."""

import os

import numpy as np
import paddle
import pytest
from paddleseg.models import U2Net, U2Netp

import ppseg_repro
from ppseg_repro.cli.main import run_command
from ppseg_repro.errors import UserError
from ppseg_repro.models import SalientU2Net, SalientU2NetP
from ppseg_repro.recipes.trained import Trained
from ppseg_repro.recipes.u2net_import import authors_names, model_from_authors
from ppseg_repro.weights.files import read_state
from ppseg_repro.weights.pytorch_files import read_pytorch_state


def in_pytorchs_names(model):
    state = {}
    for name, tensor in model.state_dict().items():
        layer, _, kind = name.rpartition(".")
        kind = {"_mean": "running_mean", "_variance": "running_var"}.get(kind, kind)
        state[f"{layer}.{kind}"] = tensor.numpy()
        if kind == "running_var":
            state[f"{layer}.num_batches_tracked"] = np.array(600_000)
    return state


@pytest.fixture(scope="module")
def small_state():
    return in_pytorchs_names(U2Netp(num_classes=1))


@pytest.mark.parametrize(("stock", "ours"), [(U2Netp, SalientU2NetP), (U2Net, SalientU2Net)])
def test_outputs_equal_paddlesegs(stock, ours, disturb):
    reference = disturb(stock(num_classes=1))
    model = model_from_authors(in_pytorchs_names(reference), "u2net.pth")
    model.eval()
    assert type(model) is ours
    image = paddle.randn([1, 3, 37, 34])
    with paddle.no_grad():
        for logits, expected in zip(model(image), reference(image), strict=True):
            np.testing.assert_array_equal(logits.numpy()[:, 1:], expected.numpy())


def test_a_missing_or_spare_tensor_is_refused(small_state):
    state = {**small_state, "refconv.weight": np.zeros(1)}
    del state["stage3d.rebnconv2.bn_s1.running_var"]
    with pytest.raises(UserError, match=r"u2netp.pth.*1 missing.*1 unknown \(refconv.weight"):
        model_from_authors(state, "u2netp.pth")


def test_the_command_converts_a_pth_file(small_state, tmp_path, capsys):
    torch = pytest.importorskip("torch")
    tensors = {name: torch.tensor(array) for name, array in small_state.items()}
    # The released files predate PyTorch's zip format.
    torch.save(tensors, tmp_path / "u2netp.pth", _use_new_zipfile_serialization=False)
    argv = [str(tmp_path / "u2netp.pth"), "--save_path", str(tmp_path / "u2netp.safetensors")]
    assert run_command("import_u2net", argv) == 0
    assert ppseg_repro.load_model(model_path=argv[-1])(np.ones((9, 8, 3), np.uint8)).shape == (9, 8)
    converted = read_state(tmp_path / "u2netp.safetensors")
    for theirs, ours in authors_names().items():
        np.testing.assert_array_equal(converted[ours], small_state[theirs])
    assert run_command("import_u2net", argv) == 1
    assert "exists already" in capsys.readouterr().err


def test_imported_weights_take_only_the_authors_preprocessing(small_state, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "ppseg_repro.recipes.u2net_import.read_pytorch_state", lambda _: small_state
    )
    source, converted = tmp_path / "u2netp.pth", tmp_path / "u2netp.safetensors"
    source.touch()
    assert run_command("import_u2net", [str(source), "--save_path", str(converted)]) == 0
    assert not Trained.find(None, converted).model().training
    with pytest.raises(UserError, match="DivideByMax"):
        Trained.find("u2netp_duts_fast", converted).model()


@pytest.mark.parametrize("zipped", [False, True])
def test_views_and_other_types_are_read_and_a_cut_file_is_refused(zipped, tmp_path):
    torch, path = pytest.importorskip("torch"), tmp_path / "any.pth"
    values = torch.arange(24.0).reshape(2, 3, 4)
    state = torch.nn.BatchNorm2d(2).state_dict(keep_vars=True)
    state |= {"whole": values, "view": values.mT[1, 1:], "half": values.half()}
    torch.save(state, path, _use_new_zipfile_serialization=zipped)
    found = read_pytorch_state(path)
    assert {name: each.tolist() for name, each in found.items()} == {
        name: each.tolist() for name, each in state.items()
    }
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match="truncated"):
        read_pytorch_state(path)
    torch.save({"epoch": 3}, path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match="named tensors"):
        read_pytorch_state(path)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_pth_file_cannot_run_code(zipped, tmp_path, capsys):
    torch = pytest.importorskip("torch")

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content = {"side1.weight": MakesAFolder()}
    torch.save(content, tmp_path / "u2net.pth", _use_new_zipfile_serialization=zipped)
    argv = [str(tmp_path / "u2net.pth"), "--save_path", str(tmp_path / "u2net.safetensors")]
    assert run_command("import_u2net", argv) == 1
    assert "u2net.pth is truncated, or holds more than tensors" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["u2net.pth"]
