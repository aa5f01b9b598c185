"""Runs a predictor over files."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.inference.pictures import Job, PictureWriter
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.inference.tiles import WHOLE_PIXELS
from ppseg_repro.io.folders import Files, some_of
from ppseg_repro.io.images import read_precise_photo, settle_white_level
from ppseg_repro.log import note, with_progress

_BATCH_PHOTOS, _BATCH_PIXELS = 8, 100_000
"""Small inputs run together, up to either limit: alone they are mostly per-layer overhead."""


class FolderRun:
    """Predicts photos and writes their pictures. One that fails costs none of the others."""

    def __init__(self, predictor: Predictor, photos: Files, writer: PictureWriter) -> None:
        self._predictor, self._photos, self._writer = predictor, photos, writer
        self._failures: list[str] = []
        self._rescaled: list[str] = []

    def run(self) -> list[str]:
        """Write every picture, and return why any photos failed."""
        self._writer.check(self._photos)
        with closing(self._writer):
            for batch in self._batches():
                try:
                    maps = self._predictor.predict([job.model_input for job in batch])
                    self._writer.write(self._predictor, batch, maps, at_once=_is_large(batch[-1]))
                    del maps
                except UserError as error:
                    self._failures += [f"{job.path}: {error}" for job in batch]
        if self._rescaled:
            note(
                f"{len(self._rescaled)} of the photos ran at the scale of training: "
                f"{some_of(self._rescaled)}. --own_scale runs them as they are."
            )
        return self._failures

    def _batches(self) -> Iterator[list[Job]]:
        """Runs of photos whose inputs have one size. Each list is emptied for the next."""
        batch: list[Job] = []
        for job in self._jobs():
            shape = job.model_input.image.shape
            if batch and (_is_large(job) or shape != batch[0].model_input.image.shape):
                yield batch
                batch.clear()
            batch.append(job)
            is_full = (
                len(batch) * shape[2] * shape[3] >= _BATCH_PIXELS or len(batch) == _BATCH_PHOTOS
            )
            if is_full or _is_large(job):
                del job
                yield batch
                batch.clear()
        if batch:
            yield batch

    def _jobs(self) -> Iterator[Job]:
        white = self._predictor.white_level_for(settle_white_level(self._photos.values()))
        if white:
            note(f"white is {white} in the 16-bit photos. --white_level sets another.")
        for name, path in with_progress(self._photos.items(), "predicting"):
            try:
                yield self._job(name, path, white)
            except UserError as error:
                self._failures.append(str(error))

    def _job(self, name: str, path: Path, white: int | None) -> Job:
        photo = read_precise_photo(path, white)
        try:
            model_input = self._predictor.prepare(photo)
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        if model_input.zoom:
            self._rescaled.append(f"{name} ×{model_input.zoom:.2f}")
        return Job(name, path, photo, white, model_input)


def _is_large(job: Job) -> bool:
    """Two such photos' pictures are not held at once."""
    return job.photo[..., 0].size > WHOLE_PIXELS
