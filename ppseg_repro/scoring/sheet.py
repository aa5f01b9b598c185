"""Photos, their truth and several methods' maps, side by side."""

from collections.abc import Mapping, Sequence
from heapq import nlargest
from pathlib import Path

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io.edge_truth import read_edge_truth
from ppseg_repro.io.folders import Files, list_files
from ppseg_repro.io.images import read_photo
from ppseg_repro.io.pairing import image_key, match_files
from ppseg_repro.io.score_maps import (
    SCORE_MAP_SUFFIXES,
    are_binary_masks,
    check_same_size,
    read_score_map,
)
from ppseg_repro.io.segmentations import holds
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.metrics.base import Array
from ppseg_repro.reports.contact_sheet import is_side_by_side, write_side_by_side
from ppseg_repro.reports.pictures import quantise
from ppseg_repro.runtime import in_parallel
from ppseg_repro.scoring.paper import checked_output

MAX_ROWS = 50


def write_sheet(
    photos: str | Path,
    gt: str | Path,
    methods: Mapping[str, str | Path],
    output: str | Path,
    images: Sequence[str] = (),
    rows: int = 5,
    overwrite: bool = False,
) -> list[str]:
    """Write a `.png` or `.jpg` with a row for each image, and return the images' names.

    Args:
        photos: A folder or a pattern.
        gt: The same for the truth: masks, or BSDS `.mat` files.
        methods: Each method's folder of maps, by its name.
        output: The file.
        images: The images to show. By default, those on which the first two methods' maps have
            the largest mean absolute difference; with one method, it and the truth.
        rows: How many of those.
        overwrite: Replace a file that this function did not write.
    """
    output = checked_output(output, ("png", "jpg"), is_side_by_side, "sheet", overwrite)
    if not 1 <= (len(images) or rows) <= MAX_ROWS:
        raise UserError(f"A sheet has from 1 to {MAX_ROWS} rows.")
    first, *others = (list_files(each, SCORE_MAP_SUFFIXES) for each in methods.values())
    if images:
        by_key = {image_key(name): name for name in first} | {name: name for name in first}
        keys = [
            each if each in by_key else image_key(each.rpartition(".")[0] or each)
            for each in images
        ]
        refuse_unknown(keys, by_key, f"an image of {next(iter(methods.values()))}")
        first = {by_key[key]: first[by_key[key]] for key in keys}
    truths, *others = (
        match_files(first, each, allow_extra=True)
        for each in (list_files(gt, SCORE_MAP_SUFFIXES), *others)
    )
    truth, *maps = (_Column(files) for files in (truths, first, *others))
    names = list(first) if images else _most_different(maps[0], [*maps, truth][1], rows)
    shown = match_files({name: first[name] for name in names}, list_files(photos), allow_extra=True)

    def row(name: str) -> list[Array]:
        photo = read_photo(shown[name])
        return [
            photo,
            *(quantise(each.read(name, photo.shape[:2], shown[name])) for each in (truth, *maps)),
        ]

    write_side_by_side(output, ["Photo", "Truth", *methods], ((name, row(name)) for name in names))
    return names


class _Column:
    def __init__(self, files: Files) -> None:
        self.files = files
        self._is_bsds = holds(next(iter(files.values())), "groundTruth")
        self._is_binary = not self._is_bsds and are_binary_masks(files.values())

    def read(self, name: str, size: Sequence[int] | None = None, beside: Path = Path()) -> Array:
        """H×W in [0, 1]. BSDS's truth is the root of the share of annotators, so that one shows."""
        path = self.files[name]
        if self._is_bsds:
            plane = np.sqrt(read_edge_truth(path).mean(axis=0))
        else:
            plane = read_score_map(path, self._is_binary)
            plane = plane[2::2, 2::2] if holds(path, "ucm2") else plane
        if size:
            check_same_size(plane.shape, size, path, beside)
        return plane


def _most_different(first: _Column, second: _Column, count: int) -> list[str]:
    def difference(name: str) -> tuple[float, str]:
        plane = first.read(name)
        return float(abs(plane - second.read(name, plane.shape, first.files[name])).mean()), name

    return [name for _, name in nlargest(count, in_parallel(difference, first.files))]
