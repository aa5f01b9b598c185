"""Uses an installed package as a user would. Run it in an empty folder outside the checkout.

Each argument names a check.
"""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from ppseg_repro.cli.main import COMMANDS
from ppseg_repro.paths import CONFIGS, RESULTS, WEIGHTS

CHECKOUT = Path(__file__).resolve().parent.parent


def command(*arguments):
    program = Path(sys.executable).with_name("ppseg-repro")
    return subprocess.run([program, *arguments], capture_output=True, text=True)


def succeed(*arguments):
    process = command(*arguments)
    assert process.returncode == 0, f"{arguments}: {process.stderr}"


def square():
    """A mask, and its outline without the corners, which thinning would remove."""
    mask = np.zeros((64, 80), bool)
    mask[16:48, 20:60] = True
    outline = np.zeros_like(mask)
    outline[[16, 47], 21:59] = outline[17:47, [20, 59]] = True
    return mask, outline


def folder_of(name, mask):
    Path(name).mkdir()
    Image.fromarray(mask * np.uint8(255)).save(f"{name}/square.png")
    return name


def bundles():
    """Configs, records and weights come with the package."""
    for bundled in (CONFIGS, RESULTS, WEIGHTS):
        assert bundled.is_relative_to(sys.prefix), bundled
        source = CHECKOUT / bundled.name
        names = [{path.relative_to(top) for path in top.rglob("*.*")} for top in (bundled, source)]
        assert names[0] == names[1], names[0] ^ names[1]


def scores():
    """Without Paddle, every scorer works and the other commands say what to install."""
    assert not any(find_spec(name) for name in ("paddle", "paddleseg", "cv2"))
    masks, outlines = map(folder_of, ("masks", "outlines"), square())
    for name, folder, key, flags in [
        ("eval_bsds", outlines, "ods", ["--no_nms"]),
        ("eval_regions", masks, "covering_ods", []),
        ("eval_masks", masks, "image_mean_cldice", ["--cldice"]),
        ("eval_saliency", masks, "max_f", []),
    ]:
        succeed(name, "--pred", folder, "--gt", folder, "--save_dir", name, *flags)
        score = json.loads(Path(name, "metrics.json").read_text())[key]
        assert score > 0.999, (name, score)
    succeed("table", "eval_bsds", "eval_saliency", "--output", "table.tex")
    succeed("plot", "eval_bsds", "--output", "plot.pdf")
    refusal = command("train", "-c", "quick_start")
    assert refusal.returncode == 1 and "[cpu]" in refusal.stderr, refusal.stderr


def tensors():
    """The edge benchmark scores PyTorch's tensors in PyTorch's process."""
    import torch

    from ppseg_repro.metrics.edges import evaluate_edges

    outline = torch.from_numpy(square()[1])
    assert evaluate_edges([outline.float()], [outline], nms=False).scores["ods"] > 0.999


def models():
    """With Paddle, every command starts, a bundled config trains, and shipped weights predict."""
    for name in COMMANDS:
        succeed(name, "--help")
    succeed("train", "-c", "quick_start", "--iters", "2", "--save_dir", "run", "--no_eval")
    photos = folder_of("photos", square()[0])
    voxels = np.random.default_rng(0).random((20, 24, 16), np.float32)
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename("noise.nii.gz")
    shipped = [[path.stem] for path in WEIGHTS.glob("*.safetensors")]
    for config, *flags in [["quick_start", "--model_path", "run"], *shipped]:
        predict = "predict", "-c", config, *flags, "--save_dir", config, "--image_path"
        if "hippocampus" in config:
            succeed(*predict, "noise.nii.gz")
            assert nibabel.load(f"{config}/noise.nii.gz").shape == voxels.shape
        else:
            succeed(*predict, photos)
            assert Image.open(f"{config}/square.png").size == (80, 64)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (bundles, scores, tensors, models)}
    for name in sys.argv[1:]:
        checks[name]()
        print(f"{name}: passed on Python {sys.version.split()[0]}, NumPy {np.__version__}")
