"""The encoder against its authors' weights in `transformers`, and what is kept of it."""

import hashlib
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import paddle
import pytest

from ppseg_repro.backend import kernels
from ppseg_repro.errors import UserError
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.models import DINOv2, PyramidNet
from ppseg_repro.models.blocks.transformer import attention
from ppseg_repro.models.encoders.layout import padded
from ppseg_repro.weights.files import read_state, write_state
from ppseg_repro.weights.sources import PRETRAINED, HubFile
from ppseg_repro.weights.state import load_weights, save_safetensors

# In a process of its own, as PyTorch and Paddle each bring their own OpenMP.
REFERENCE = """
import sys, numpy as np, torch
from safetensors.torch import load_file
from transformers import Dinov2Config, Dinov2Model

weights, width, path = sys.argv[1], int(sys.argv[2]), sys.argv[3]
config = Dinov2Config(hidden_size=width, num_attention_heads=width // 64, image_size=518)
model = Dinov2Model.from_pretrained(None, config=config, state_dict=load_file(weights)).eval()
features = {}
for name, photo in np.load(path).items():
    size = [side // int(name.split()[0]) * 14 for side in photo.shape[2:]]
    pixels = torch.nn.functional.interpolate(torch.tensor(photo), size, mode="bilinear")
    with torch.no_grad():
        states = model(pixels, output_hidden_states=True).hidden_states
        features[name] = torch.stack([model.layernorm(states[i])[:, 1:] for i in (3, 6, 9, 12)])
np.savez(path, **features)
"""


@pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers and PyTorch")
@pytest.mark.parametrize(
    ("size", "width", "cases"),
    [("small", 384, [(16, 592, 592), (16, 80, 208), (8, 8, 328)]), ("base", 768, [(8, 72, 48)])],
)
def test_features_are_those_of_transformers(size, width, cases, needs_encoder, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "arrays.npz"
    photos = {
        f"{cell} {shape}": rng.normal(size=(1, 3, *shape)).astype(np.float32)
        for cell, *shape in cases
    }
    np.savez(path, **photos)
    subprocess.run(
        [sys.executable, "-c", REFERENCE, needs_encoder(size), str(width), path], check=True
    )
    for name, expected in np.load(path).items():
        model = DINOv2(size, cell=int(name.split()[0]))
        if expected.shape[2] > 1000:  # Paddle's own products would take long.
            kernels.accelerate(model)
        with paddle.no_grad():
            maps = np.stack([each.numpy() for each in model(paddle.to_tensor(photos[name]))])
        found = maps.reshape(4, 1, width, -1).swapaxes(2, 3)
        assert abs(found - expected).max() < 2e-4 * abs(expected).max()


def test_only_what_is_trained_is_kept(tiny_encoder):
    def stored(**settings):
        return DINOv2(**tiny_encoder, **settings).state_dict()

    assert {name.rpartition(".")[2] for name in stored()} == {"down", "up", "pretrained_sha256"}
    assert len(stored()) == 33 and len(stored(frozen_blocks=3)) == 9
    assert sum(int(each.size) for each in stored(tuning="full").values()) > 10**6


def test_adapters_start_as_the_pretrained_encoder(tiny_encoder):
    images = paddle.randn([1, 3, 20, 40])
    adapted, full = (DINOv2(**tiny_encoder, tuning=each)(images) for each in ("adapters", "full"))
    assert [each.shape for each in adapted] == [[1, 128, 2, 3]] * 4
    np.testing.assert_allclose(adapted[-1].numpy(), full[-1].numpy(), atol=1e-5)


def test_adapters_are_refused_on_another_encoder(tiny_encoder, tmp_path):
    save_safetensors(DINOv2(**tiny_encoder), tmp_path / "adapters.safetensors", {})
    file = tmp_path / "encoder/model.safetensors"
    checksum, state = hashlib.sha256(file.read_bytes()).hexdigest(), read_state(file)
    load_weights(DINOv2(**tiny_encoder), tmp_path / "adapters.safetensors")
    write_state(file, state | {"layernorm.bias": state["layernorm.bias"] + 1}, {})
    with pytest.raises(UserError, match=checksum):
        load_weights(DINOv2(**tiny_encoder), tmp_path / "adapters.safetensors")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"size": "small"}, "Check the backbone's `size`"),
        ({"size": "huge"}, "a size of DINOv2"),
        ({"cell": 14}, "cell of 8, 16 or 32"),
        ({"tuning": "full", "frozen_blocks": 2}, "0 with full tuning"),
        ({"pretrained": "nowhere"}, "no such weights file"),
    ],
)
def test_wrong_settings_are_named(settings, cause, tiny_encoder):
    with pytest.raises(UserError, match=cause):
        DINOv2(**tiny_encoder | settings)


def test_offline_one_message_says_what_to_put_where(tiny_encoder, tmp_path, monkeypatch):
    file = tmp_path / "encoder/model.safetensors"
    source = HubFile("maker/tiny", "abc", file.name, hashlib.sha256(file.read_bytes()).hexdigest())
    monkeypatch.setitem(PRETRAINED, "dinov2_tiny", source)
    monkeypatch.setenv("SEG_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=ConnectionError))
    with pytest.raises(UserError, match="maker/tiny/resolve/abc/model.safetensors") as refusal:
        DINOv2("tiny")
    place = Path(re.search(r"save it as (.+?),", str(refusal.value))[1])
    place.parent.mkdir(parents=True)
    place.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(UserError, match="does not have the SHA-256"):
        DINOv2("tiny")
    place.write_bytes(file.read_bytes())
    assert DINOv2("tiny").feat_channels == [128] * 4


def test_a_large_photo_goes_in_tiles_that_the_encoder_sets(tiny_encoder):
    model, sizes = PyramidNet(DINOv2(**tiny_encoder, cell=8)), []
    model.forward = lambda x: sizes.extend(x.shape[2:]) or [x[:, :2]]
    assert Predictor(model)(np.zeros((600, 700, 3), np.uint8)).shape == (600, 700)
    assert max(sizes) == 512


@pytest.mark.cuda
def test_fused_attention_is_the_plain_one():
    paddle.set_device("gpu")
    parts = [paddle.randn([2, 77, 6, 64]) for _ in range(3)]
    halved = attention(*(each.astype("float16") for each in parts))
    np.testing.assert_allclose(halved.numpy(), attention(*parts).numpy(), atol=0.01)


def test_a_dark_last_line_is_not_widened_by_padding():
    photo = np.random.default_rng(0).random((1, 3, 17, 16), np.float32)
    expected = np.pad(photo, ((0, 0), (0, 0), (0, 15), (0, 0)), "reflect")
    np.testing.assert_array_equal(padded(paddle.to_tensor(photo), 16).numpy(), expected)
