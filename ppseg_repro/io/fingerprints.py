"""Knows a photo by its content, whatever its name and format."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import is_scan
from ppseg_repro.io.images import read_photo
from ppseg_repro.io.scans import ScanFile
from ppseg_repro.log import with_progress
from ppseg_repro.runtime import in_parallel

_SIDE, _COARSE_SIDE = 24, 2
_ALIKE = 6
"""Grey levels by which any cell of a thumbnail may differ in a resized or re-saved copy."""
_DISTINCTIVE = 16
"""The least deviation of a thumbnail that tells photos apart. Textures have less."""
_MEAN_ALIKE = 1.0


class Fingerprint(NamedTuple):
    """What is kept of a photo."""

    digest: str
    """Of its pixels. It tells nothing of what they show, so weights may carry it."""
    thumbnail: NDArray[np.uint8] | None


def fingerprint(photo: NDArray[np.uint8]) -> Fingerprint | None:
    """None for a blank photo: two of those are no leak."""
    thumbnail = np.asarray(Image.fromarray(photo).resize((_SIDE,) * 2, Image.Resampling.BILINEAR))
    spread = thumbnail.std(axis=(0, 1)).max()
    if spread == 0 and (photo == photo[0, 0]).all():
        return None
    digest = hashlib.sha256(np.ascontiguousarray(photo).data).hexdigest()[:16]
    return Fingerprint(digest, thumbnail if spread >= _DISTINCTIVE else None)


def fingerprint_files(paths: Sequence[Path]) -> list[Fingerprint | None]:
    """None also for a file that cannot be read: it is refused by name when it is used."""
    return list(with_progress(in_parallel(fingerprint_file, paths), "comparing photos", len(paths)))


def copies(prints: Sequence[Fingerprint | None], resaved: bool) -> Iterator[tuple[int, int]]:
    """Pairs of places, the earlier first, that link all the copies of each photo.

    A copy has the same pixels or, with `resaved`, the same thumbnail.
    """
    firsts: dict[str, int] = {}
    for place, each in enumerate(prints):
        if each and (first := firsts.setdefault(each.digest, place)) != place:
            yield first, place
    thumbnails = {
        place: thumbnail
        for place in firsts.values()
        if resaved and (each := prints[place]) and (thumbnail := each.thumbnail) is not None
    }
    if thumbnails:
        places = list(thumbnails)
        pairs = _alike(np.stack(list(thumbnails.values())).astype(np.int16))
        yield from ((places[first], places[second]) for first, second in pairs)


def _alike(thumbnails: NDArray[np.int16]) -> Iterator[tuple[int, int]]:
    """Only photos whose quarters are equally bright, and that no pair links yet, are compared."""
    from scipy.spatial import KDTree  # Slow to import.

    cell = _SIDE // _COARSE_SIDE
    quarters = thumbnails.reshape(-1, _COARSE_SIDE, cell, _COARSE_SIDE, cell, 3).mean(axis=(2, 4))
    tree = KDTree(quarters.reshape(len(thumbnails), -1))
    families = np.arange(len(thumbnails))
    for place, point in enumerate(tree.data):
        near = np.array(tree.query_ball_point(point, 2 * _MEAN_ALIKE, p=np.inf))
        for other in near[(near > place) & (families[near] != families[place])]:
            if families[other] == families[place]:
                continue
            differences = np.abs(thumbnails[other] - thumbnails[place])
            if differences.max() <= _ALIKE and differences.mean() <= _MEAN_ALIKE:
                families[families == families[other]] = families[place]
                yield place, int(other)


def fingerprint_file(path: Path) -> Fingerprint | None:
    """Of a photo or a scan."""
    with suppress(UserError, OSError):
        status = path.stat()
        return _remembered(path.resolve(), status.st_mtime_ns, status.st_size)
    return None


@lru_cache(maxsize=2**17)
def _remembered(path: Path, *_version: int) -> Fingerprint | None:
    """A run asks once for each of its data sets."""
    return _of_scan(path) if is_scan(path) else fingerprint(read_photo(path))


def _of_scan(path: Path) -> Fingerprint:
    """Of its first channel, in whatever order and type that is stored."""
    digest = hashlib.sha256()
    for plane in ScanFile(path).values()[0]:
        digest.update(np.ascontiguousarray(plane, np.float32).data)
    return Fingerprint(digest.hexdigest()[:16], None)
