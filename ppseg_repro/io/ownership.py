"""A command replaces or deletes only what it wrote itself, which it knows by the content."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image

from ppseg_repro.errors import UserError

PREDICTION_MARK = ("Software", "ppseg-repro predict")
"""In the header of each picture that `predict` writes."""
CLASSES_KEY = "Classes"
"""Beside it, where the classes have names: their list as JSON."""

Recogniser = Callable[[Path], bool]
"""Whether an existing file was written by the job that is about to replace it."""


def refuse_foreign(
    paths: Iterable[Path], is_ours: Recogniser, job: str, flag: str = "--save_dir"
) -> None:
    """Stop before anything is written if one of `paths` is somebody else's."""
    for path in paths:
        if path.exists() and not recognises(is_ours, path):
            raise UserError(f"{path} was not written by {job}. Move it, or choose another {flag}.")


def recognises(is_ours: Recogniser, path: Path) -> bool:
    """A file that cannot even be read as ours is not."""
    with suppress(Exception):
        return is_ours(path)
    return False


def holding(text: str) -> Recogniser:
    """Knows a text file by words that the job always writes into it."""
    return lambda path: text.encode() in path.read_bytes()


def is_prediction(path: Path) -> bool:
    """Whether `predict` wrote this picture."""
    with Image.open(path, formats=["PNG"]) as picture:
        return picture.info.get(PREDICTION_MARK[0]) == PREDICTION_MARK[1]


def predicted_classes(path: Path) -> list[str]:
    """The names of the classes in a picture of `predict`, in order."""
    with Image.open(path, formats=["PNG"]) as picture:
        return json.loads(picture.info.get(CLASSES_KEY, "[]"))


def refuse_saving_among(inputs: Iterable[Path], *outputs: Path) -> None:
    """Results written into a folder of inputs could replace one, or later be taken for one."""
    homes = {home.resolve() for home in {path.parent for path in inputs}}
    for folder in outputs:
        if folder.resolve() in homes:
            raise UserError(f"{folder} holds the data. Choose another --save_dir.")
