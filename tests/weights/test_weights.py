import os
import pickle

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays
from safetensors.numpy import save_file

from ppseg_repro.errors import UserError
from ppseg_repro.models import NestedUNet, SDUNet
from ppseg_repro.weights.files import read_state
from ppseg_repro.weights.state import load_weights, save_safetensors

FILES = ["model.pdparams", "model.safetensors"]


def small(**settings):
    return SDUNet(**{"widths": [2, 4], **settings})


def state_of(model):
    return {name: tensor.numpy() for name, tensor in model.state_dict().items()}


def save(model, path):
    if path.suffix == ".pdparams":
        paddle.save(model.state_dict(), str(path))
    else:
        save_safetensors(model, path, {})
    return path


def assert_refused(path, message):
    model = small()
    before = state_of(model)
    with pytest.raises(UserError, match=message) as refusal:
        load_weights(model, path)
    assert str(path) in str(refusal.value)
    np.testing.assert_equal(state_of(model), before)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: NestedUNet(widths=[2, 4]), "missing.*unknown"),
        (lambda: small(batch_norm=True), "unknown"),
        (lambda: small(num_classes=3), r"head.weight is \(3, 2, 1, 1\) in the file"),
    ],
)
def test_weights_of_another_model_load_nothing(other, message, file, tmp_path):
    assert_refused(save(other(), tmp_path / file), message)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_loads_nothing(share, file, tmp_path):
    path = save(small(), tmp_path / file)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert_refused(path, "truncated")


@pytest.mark.parametrize("file", FILES)
def test_diverged_weights_load_nothing(file, tmp_path):
    model = small()
    model.head.bias.set_value(np.array([np.nan], np.float32))
    assert_refused(save(model, tmp_path / file), "head.bias.*not finite")


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / "model.pdparams"
    path.write_bytes(pickle.dumps({**state_of(small()), "head.bias": MakesAFolder()}))
    assert_refused(path, "asks to run .*mkdir")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [[1], {}, {"a": "text"}, {"a": np.array([{}, None])}])
def test_other_pickles_are_refused(content, tmp_path):
    (tmp_path / "model.pdparams").write_bytes(pickle.dumps(content, protocol=4))
    assert_refused(tmp_path / "model.pdparams", "not")


def test_missing_and_foreign_files_are_named(tmp_path):
    assert_refused(tmp_path, "model.pdparams: no such")
    (tmp_path / "u2net.pth").touch()
    assert_refused(tmp_path / "u2net.pth", "import_u2net")


@given(
    arrays.arrays(
        arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes(min_dims=0)
    )
)
def test_pickled_arrays_read_back_exactly(tmp_path_factory, array):
    path, state = tmp_path_factory.getbasetemp() / "any.pdparams", {"c": array, "f": array.T}
    for protocol in (2, 4):
        path.write_bytes(pickle.dumps(state, protocol))
        np.testing.assert_equal(read_state(path), state)


def test_half_precision_spares_what_it_would_spoil(tmp_path):
    model, path = small(batch_norm=True), tmp_path / "模型 1.safetensors"
    model.encoder[0].first.norm._variance.set_value(np.array([1e6, 1e-9], np.float32))
    model.head.weight.set_value(np.full((1, 2, 1, 1), 1e5, np.float32))
    save_safetensors(model, path, {"threshold": 0.25, "notes": ["é"]})
    assert read_state(path)["ups.0.weight"].dtype == np.float16
    loaded = small(batch_norm=True)
    assert load_weights(loaded, path) == {"threshold": 0.25, "notes": ["é"]}
    for name in ("encoder.0.first.norm._variance", "head.weight"):
        np.testing.assert_array_equal(state_of(loaded)[name], state_of(model)[name])


def test_a_later_format_is_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    save_file(state_of(small()), path, {"ppseg_repro": '{"format_version": 2}'})
    assert_refused(path, "format version 2")
