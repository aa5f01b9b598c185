"""Data sets and transforms. Importing this package registers them with PaddleSeg."""

from ppseg_repro.data import (
    bsds,
    colour,
    geometry,
    own,
    patches,
    saliency,
    scans,
    scenes,
    tongues,
    vessels,
)

__all__ = [
    "bsds",
    "colour",
    "geometry",
    "own",
    "patches",
    "saliency",
    "scans",
    "scenes",
    "tongues",
    "vessels",
]
