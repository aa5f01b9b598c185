"""Runs a predictor over files."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.inference.pictures import Job, PictureWriter
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.inference.tiles import WHOLE_PIXELS, Floats
from ppseg_repro.io.folders import Files, some_of
from ppseg_repro.io.images import read_precise_photo, settle_white_level
from ppseg_repro.log import note, with_progress
from ppseg_repro.runtime import OrderedPool, streams_for

_BATCH_PHOTOS, _BATCH_PIXELS = 16, 512 * 512
"""Small inputs run together, up to either limit: alone they are mostly per-layer overhead."""
_STREAM_PIXELS, _PHOTOS_A_STREAM = 400_000, 4
"""Batches of small inputs run side by side, each on a share of the threads, so that one's kernels
fill the time that another spends in Python.
"""
Scored = tuple[list[Job], Floats | UserError]


class FolderRun:
    """Predicts photos and writes their pictures. One that fails costs none of the others."""

    def __init__(self, predictor: Predictor, photos: Files, writer: PictureWriter) -> None:
        self._predictor, self._photos, self._writer = predictor, photos, writer
        self._failures: list[str] = []
        self._rescaled: list[str] = []

    def run(self) -> list[str]:
        """Write every picture, and return why any photos failed."""
        self._writer.check(self._photos)
        with closing(self._writer), closing(self._scored()) as scored:
            for batch, scores in scored:
                if isinstance(scores, UserError):
                    self._fail(batch, scores)
                    continue
                try:
                    maps = self._predictor.restored([job.model_input for job in batch], scores)
                    del scores
                    self._writer.write(self._predictor, batch, maps, at_once=_is_large(batch[-1]))
                    del maps
                except UserError as error:
                    self._fail(batch, error)
        if self._rescaled:
            note(
                f"{len(self._rescaled)} of the photos ran at the scale of training: "
                f"{some_of(self._rescaled)}. --own_scale runs them as they are."
            )
        return self._failures

    def _fail(self, batch: list[Job], error: UserError) -> None:
        self._failures += [f"{job.path}: {error}" for job in batch]

    def _scored(self) -> Generator[Scored]:
        """Each batch with its scores, in order."""
        predictor, threads = self._predictor, self._predictor.device.threads
        streams = streams_for(threads) if predictor.is_reentrant else 1
        in_streams = streams > 1 and len(self._photos) >= streams * _PHOTOS_A_STREAM
        share = replace(predictor, device=replace(predictor.device, threads=threads // streams))
        pool: OrderedPool[Scored] = OrderedPool(streams, jobs_each=1)
        try:
            for batch in self._batches():
                if in_streams and _is_small(batch[-1]):
                    yield from pool.submit(_score, share, batch.copy())
                else:
                    yield from pool.drain()
                    yield _score(predictor, batch)
            yield from pool.drain()
        finally:
            pool.stop()

    def _batches(self) -> Iterator[list[Job]]:
        """Runs of photos whose inputs have one size. Each list is emptied for the next."""
        batch: list[Job] = []
        for job in self._jobs():
            shape = job.model_input.image.shape
            if batch and (_is_large(job) or shape != batch[0].model_input.image.shape):
                yield batch
                batch.clear()
            batch.append(job)
            has_room = (len(batch) + 1) * shape[2] * shape[3] <= _BATCH_PIXELS
            if len(batch) == _BATCH_PHOTOS or _is_large(job) or not has_room:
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


def _score(predictor: Predictor, batch: list[Job]) -> Scored:
    try:
        return batch, predictor.scores([job.model_input for job in batch])
    except UserError as error:
        return batch, error


def _is_small(job: Job) -> bool:
    return job.model_input.image[0, 0].size <= _STREAM_PIXELS and not _is_large(job)


def _is_large(job: Job) -> bool:
    """Two such photos' pictures are not held at once."""
    return job.photo[..., 0].size > WHOLE_PIXELS
