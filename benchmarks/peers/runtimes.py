"""Predicts a folder with ONNX Runtime or OpenVINO, on our export, as `predict` does."""

import os
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.script import serve

Model = Callable[[np.ndarray], np.ndarray]


def onnx_runtime(path: str, _shape: list[int], threads: int) -> Model:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x})[0]


def openvino(path: str, shape: list[int], threads: int, **settings: str) -> Model:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It then sends nothing.
    from openvino import Core

    core = Core()
    model = core.read_model(path)
    model.reshape(shape)  # A fixed size is faster.
    compiled = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": threads, **settings})
    request = compiled.create_infer_request()
    return lambda x: request.infer([x], share_inputs=True, share_outputs=True)[0]


RUNTIMES: dict[str, Callable[..., Model]] = {
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": openvino,
    "OpenVINO in float32": lambda *given: openvino(*given, INFERENCE_PRECISION_HINT="f32"),
}


def measure(runtime: str, model: str, photos: list[str], maps: str, threads: int) -> dict[str, Any]:
    run = RUNTIMES[runtime](model, [1, 3, *Image.open(photos[0]).size[::-1]], threads)

    def save(levels: np.ndarray, photo: str) -> None:
        path = Path(maps, f"{Path(photo).stem}.png")
        Image.fromarray(levels).save(path, compress_level=1, compress_type=zlib.Z_RLE)

    with ThreadPoolExecutor(1) as writer:
        for photo in photos:
            pixels = np.asarray(Image.open(photo).convert("RGB")).transpose(2, 0, 1)[None]
            scores = run(np.ascontiguousarray(pixels, np.float32))[0, 1]
            writer.submit(save, np.rint(scores * 255).astype(np.uint8), photo)
    return {}


if __name__ == "__main__":
    serve(measure)
