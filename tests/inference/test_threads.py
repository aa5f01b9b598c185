"""Models that several threads call at once: a server's, and `predict`'s own streams."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddleseg.transforms import Normalize
from PIL import Image

from ppseg_repro.backend.device import select_device
from ppseg_repro.data.test_time import Preprocessing
from ppseg_repro.errors import UserError
from ppseg_repro.inference import prediction
from ppseg_repro.inference.pictures import PictureWriter
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.models import DINOv2, NestedUNet, PyramidNet

side_by_side = pytest.mark.skipif(paddle.is_compiled_with_cuda(), reason="needs the CPU build")


def photos(count, sizes=((40, 56), (56, 40))):
    random = np.random.default_rng(0)
    return [
        random.integers(0, 256, (*sizes[index % len(sizes)], 3), np.uint8) for index in range(count)
    ]


def predictor_of(model, threads=1):
    device = select_device("cpu", threads=threads, precision="fp32")
    model.eval()
    device.accelerate(model)
    return Predictor(model, Preprocessing([Normalize()]), device=device)


@pytest.fixture(params=["convolutions", "transformer"])
def model(request, tiny_encoder, disturb):
    if request.param == "convolutions":
        return NestedUNet(widths=[16, 16, 32, 32, 32])
    return disturb(PyramidNet(DINOv2(**tiny_encoder)))


@side_by_side
def test_threads_get_what_one_thread_gets(model):
    predictor, given = predictor_of(model), photos(24)
    expected = [predictor(photo) for photo in given]
    assert predictor.is_reentrant and np.ptp(expected[0] - expected[2]) > 0.01
    with ThreadPoolExecutor(3) as pool:
        for found, wanted in zip(pool.map(predictor, given), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)


def test_a_model_that_keeps_state_takes_turns():
    class Remembers(paddle.nn.Layer):
        def forward(self, x):
            self.last = x[:, :2]
            time.sleep(0.01)
            return [self.last]

    predictor, given = predictor_of(Remembers()), photos(8, [(9, 9)])
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(predictor, given))
    np.testing.assert_array_equal(found, [predictor(photo) for photo in given])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Ten photos, of which the sixth is too large for a stream."""
    monkeypatch.setattr(prediction, "_STREAM_PIXELS", 3000)
    given = photos(10)
    given[5] = photos(1, [(70, 70)])[0]
    files = {str(index): tmp_path / f"{index}.png" for index in range(10)}
    for photo, path in zip(given, files.values(), strict=True):
        Image.fromarray(photo).save(path)
    return given, files


@side_by_side
def test_a_folder_in_streams_gives_each_photo_its_map(model, folder, tmp_path):
    (given, files), predictor, callers = folder, predictor_of(model, threads=2), []
    model.register_forward_pre_hook(lambda *_: callers.append(threading.current_thread()))
    writer = PictureWriter(tmp_path / "maps", bits=16)
    assert prediction.FolderRun(predictor, files, writer).run() == []
    assert [caller is threading.main_thread() for caller in callers] == [i == 5 for i in range(10)]
    for name, photo in zip(files, given, strict=True):
        saved = np.array(Image.open(writer.folder / f"{name}.png")) / 65535
        np.testing.assert_allclose(saved, predictor(photo), atol=2e-3)


def test_a_failure_in_a_stream_costs_no_other_photo(folder, tmp_path):
    def refuse_upright(_, inputs):
        if inputs[0].shape[2:] == [56, 40]:
            raise UserError("It is upright.")

    model, (_, files) = NestedUNet(widths=[16] * 5), folder
    model.register_forward_pre_hook(refuse_upright)
    writer = PictureWriter(tmp_path / "maps")
    failures = prediction.FolderRun(predictor_of(model, threads=2), files, writer).run()
    assert [Path(line.split(":")[0]).stem for line in failures] == list("1379")
    assert sorted(path.stem for path in writer.folder.iterdir()) == list("024568")
