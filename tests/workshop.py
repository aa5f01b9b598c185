import contextlib
import json
import os
import resource
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from ppseg_repro.cli.main import run_command
from ppseg_repro.weights.files import read_state

NORMALIZE = {"type": "Normalize"}
CROP = {"type": "RandomWarp", "size": 16, "rotation": 20, "hflip": True}


def write_pairs(folder, count=6, classes=2, size=(24, 28)):
    """Noisy photos in which class 1 is a bright box and class 2 a red one."""
    rng = np.random.default_rng(0)
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for index in range(count):
        photo, mask = rng.integers(0, 80, (*size, 3), np.uint8), np.zeros(size, np.uint8)
        for label, colour in list(enumerate([(220, 220, 220), (230, 30, 30)], 1))[: classes - 1]:
            top, left = rng.integers(0, 14, 2)
            photo[top : top + 9, left : left + 9] = colour
            mask[top : top + 9, left : left + 9] = label if classes > 2 else 255
        Image.fromarray(photo).save(folder / "images" / f"{index}.png")
        Image.fromarray(mask).save(folder / "masks" / f"{index}.png")
    return {"images": str(folder / "images"), "masks": str(folder / "masks")}


class Workshop:
    """A folder with a tiny data set and a config, in which commands run as a user runs them."""

    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys
        self.data = write_pairs(folder / "data")
        self.output = ""
        self.configure()

    write_pairs = staticmethod(write_pairs)

    def configure(self, **changes):
        source = {"type": "FolderDataset", **self.data, "val_share": 0.3}
        settings = {
            "batch_size": 2,
            "iters": 6,
            "save_interval": 2,
            "train_dataset": {**source, "transforms": [CROP, NORMALIZE]},
            "val_dataset": {**source, "transforms": [NORMALIZE]},
            "model": {"type": "SDUNet", "widths": [4, 8], "batch_norm": True, "block_size": 3},
            "loss": {"types": [{"type": "SoftBCELoss"}], "coef": [1]},
            "optimizer": {"type": "Adam", "custom_cfg": [{"name": "norm", "lr_mult": 2}]},
            "lr_scheduler": {
                "type": "PolynomialDecay",
                "learning_rate": 0.03,
                "warmup_iters": 3,
                "warmup_start_lr": 0.001,
            },
        }
        self.write_config(yaml.safe_dump(settings | changes))

    def write_config(self, text):
        Path("tiny.yml").write_text(text, encoding="utf-8")

    def argv(self, *flags, stock=True):
        device = ["--device", "cpu", "--threads", "1", *["--stock_kernels"] * stock]
        return ["-c", "tiny.yml", *device, *map(str, flags)]

    def command_line(self, name, *flags, stock=True):
        tool = Path(__file__).parents[1] / "tools" / f"{name}.py"
        return [sys.executable, str(tool), *self.argv(*flags, stock=stock)]

    def attempt(self, name, *flags, stock=True):
        code = run_command(name, self.argv(*flags, stock=stock))
        self.output = "".join(self._capsys.readouterr())
        return code

    def run(self, name, *flags, stock=True):
        assert self.attempt(name, *flags, stock=stock) == 0, self.output
        return self.output

    def refusal(self, name, *flags):
        """The one message of a command that must fail."""
        assert self.attempt(name, *flags) == 1, self.output
        return self.output.partition("error: ")[2]

    def train(self, save_dir, *flags, stock=True):
        return self.run("train", "--save_dir", save_dir, *flags, stock=stock)

    @staticmethod
    def state(checkpoint):
        return json.loads(Path(checkpoint, "state.json").read_text(encoding="utf-8"))

    @staticmethod
    def tensors(checkpoint):
        """Every array of a checkpoint, as bytes."""
        files = sorted(Path(checkpoint).glob("*.pd*"))
        assert files, f"{checkpoint} holds no weights"
        return {
            (file.name, name): array.tobytes()
            for file in files
            for name, array in read_state(file).items()
        }

    def assert_same_run(self, first, second, last=6):
        for name in (f"iter_{last}", "best_model"):
            assert self.tensors(Path(first, name)) == self.tensors(Path(second, name))
            assert (
                self.state(Path(first, name))["scores"] == self.state(Path(second, name))["scores"]
            )

    @staticmethod
    def listing(folder):
        return sorted(name for name in os.listdir(folder) if name != ".lock")  # noqa: PTH208

    @staticmethod
    def records(run):
        """A run's VisualDL records as {tag: [value, ...]}, read by VisualDL's own reader."""
        from visualdl.proto.record_pb2 import Record
        from visualdl.reader.record_reader import RecordReader

        records = {}
        for raw in RecordReader(str(Path(run, "vdlrecords.log"))).get_remain():
            (value,) = Record.FromString(raw).values
            records.setdefault(value.tag, []).append(value)
        return records


@pytest.fixture
def shop(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Workshop(tmp_path, capsys)


@pytest.fixture
def disturb():
    """Stands in for training: no layer is left at zero, and batch norm has statistics."""

    def disturb(model):
        rng = np.random.default_rng(0)
        for name, tensor in model.named_parameters():
            values = tensor.numpy()
            if values.ndim == 1 or not values.any():
                noise = rng.uniform(-0.2, 0.2, values.shape).astype(np.float32)
                tensor.set_value(values + (abs(noise) if name.endswith("_variance") else noise))
        model.eval()
        return model

    return disturb


@pytest.fixture
def file_size_limit():
    """Writes past this many bytes fail, as on a full disk."""

    @contextlib.contextmanager
    def limit(size):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return limit


@pytest.fixture
def tiny_encoder(tmp_path, monkeypatch):
    """The settings of a four-block DINOv2 whose random weights lie in a folder."""
    from safetensors.numpy import save_file

    from ppseg_repro.models.encoders import dinov2

    monkeypatch.setitem(dinov2.SIZES, "tiny", dinov2.Size(128, 4))
    rng, folder = np.random.default_rng(0), tmp_path / "encoder"
    state = {
        name: rng.normal(0, 0.08, shape)
        if len(shape) > 1 or name.endswith(".bias")
        else rng.uniform(0.5, 1.5, shape)
        for name, shape in dinov2._shapes(128, 4).items()
    }
    folder.mkdir()
    save_file(
        {name: each.astype(np.float32) for name, each in state.items()},
        folder / "model.safetensors",
    )
    return {"size": "tiny", "rank": 4, "pretrained": str(folder)}


@pytest.fixture
def needs_encoder():
    """Skips a test whose published encoder is neither cached nor to be had from the hub."""

    def require(size):
        from ppseg_repro.weights.sources import Unreachable, locate

        try:
            return locate(f"dinov2_{size}")
        except Unreachable as error:
            pytest.skip(str(error))

    return require
