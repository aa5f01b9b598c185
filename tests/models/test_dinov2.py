"""The encoder against its authors' weights in `transformers`, and what is kept of it."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import paddle
import pytest

from ppseg_repro.backend import kernels
from ppseg_repro.models import DINOv2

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
