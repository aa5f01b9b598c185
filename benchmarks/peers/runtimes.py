"""Predicts a folder with ONNX Runtime or OpenVINO, on our export, as `predict` does."""

import os
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.script import serve

Model = Callable[[np.ndarray], np.ndarray]


def onnx_runtime(path: str, _shape: list[int], threads: int, streams: int) -> list[Model]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    providers = ["CPUExecutionProvider"]
    sessions = [onnxruntime.InferenceSession(path, options, providers) for _ in range(streams)]
    return [partial(_first_output, session) for session in sessions]


def _first_output(session: Any, x: np.ndarray) -> np.ndarray:
    return session.run(None, {"x": x})[0]


def openvino(
    path: str, shape: list[int], threads: int, streams: int, **settings: str
) -> list[Model]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It then sends nothing.
    from openvino import Core

    core = Core()
    model = core.read_model(path)
    model.reshape(shape)  # A fixed size is faster.
    shares = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": str(streams)}
    compiled = core.compile_model(model, "CPU", shares | settings)
    return [partial(_infer, compiled.create_infer_request()) for _ in range(streams)]


def _infer(request: Any, x: np.ndarray) -> np.ndarray:
    return request.infer([x], share_inputs=True, share_outputs=True)[0]


RUNTIMES: dict[str, Callable[..., list[Model]]] = {
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": openvino,
    "OpenVINO in float32": lambda *given: openvino(*given, INFERENCE_PRECISION_HINT="f32"),
}


def measure(
    runtime: str, model: str, photos: list[str], maps: str, threads: int, streams: int
) -> dict[str, Any]:
    shape = [1, 3, *Image.open(photos[0]).size[::-1]]
    runs = RUNTIMES[runtime](model, shape, threads, streams)
    if streams > 1:  # OpenVINO can deadlock when two threads make its first call at once.
        runs[0](np.zeros(shape, np.float32))

    def save(levels: np.ndarray, photo: str) -> None:
        path = Path(maps, f"{Path(photo).stem}.png")
        Image.fromarray(levels).save(path, compress_level=1, compress_type=zlib.Z_RLE)

    def stream(index: int) -> None:
        for photo in photos[index::streams]:
            pixels = np.asarray(Image.open(photo).convert("RGB")).transpose(2, 0, 1)[None]
            scores = runs[index](np.ascontiguousarray(pixels, np.float32))[0, 1]
            writer.submit(save, np.rint(scores * 255).astype(np.uint8), photo)

    with ThreadPoolExecutor(1) as writer, ThreadPoolExecutor(streams) as pool:
        list(pool.map(stream, range(streams)))
    return {}


if __name__ == "__main__":
    serve(measure)
