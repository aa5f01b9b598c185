"""The scale that a model was trained at, and how far a photo is from it."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ppseg_repro.io.photos import Photo, as_bytes
from ppseg_repro.weights.record import Measure, Scale

_TOLERANCES = {"retina": 1.25, "photo": 1.5}
"""How far a photo may be from the training photos and still run as it is."""
_SIDE = 160
_RED_LEVELS, _BLUE_LEVELS = (24, 10, 40, 60, 90), (235, 200, 160, 120)
"""A retina is redder than a dark frame, and less blue than a light one."""
_SMALLEST_RADIUS = 0.05 * _SIDE
_ARCS, _RIM, _CLEAR_RIM = 72, 0.15, 0.5
"""The share of a circle's arcs that an outline must follow, and the share that ends the search."""
_ON_THE_RIM = 0.45
"""The share of an outline that must lie on the circle. The rest may be straight cuts."""
_PLAIN = 8
"""Grey levels by which a frame may vary."""
_FOUND_SHARE = 0.8


def measured(photo: Photo, measure: Measure) -> float | None:
    """The photo's size by this measure, in pixels. None if it shows no retina."""
    return retina_width(photo) if measure == "retina" else math.sqrt(photo[..., 0].size)


def scale_of(photos: Sequence[float | None], measure: Measure, zoom: float) -> Scale | None:
    """From `measured` training photos, which training magnifies by `zoom`."""
    sizes = zoom * np.array([size for size in photos if size])
    if len(sizes) < _FOUND_SHARE * len(photos):
        return None
    return Scale(measure, *(round(float(each), 1) for each in np.percentile(sizes, [0, 50, 100])))


def zoom_to(scale: Scale, size: float, zooms: Sequence[float]) -> float | None:
    """The factor that brings a photo of `size` to `scale`. None if each of `zooms` is near enough.

    A small photo may be a crop, so by its area a photo is never enlarged.
    """
    tolerance = _TOLERANCES[scale.measure]
    lowest = scale.lowest / tolerance if scale.measure == "retina" else 0
    is_near = all(lowest <= size * zoom <= scale.highest * tolerance for zoom in zooms)
    return None if is_near else scale.typical / size


def retina_width(photo: Photo) -> float | None:
    """The diameter of a fundus photo's lit disc, in any plain frame and even if it is cut off."""
    photo = _without_margins(photo)
    step = max(1, max(photo.shape[:2]) // (2 * _SIDE))
    factor = _SIDE / max(photo.shape[:2])
    size = [max(1, round(side * factor)) for side in photo.shape[1::-1]]
    small = cv2.resize(as_bytes(photo[::step, ::step]), size, interpolation=cv2.INTER_AREA)
    best_share, best_radius = _RIM, None
    for outline in _outlines(cv2.medianBlur(small, 3)):
        share, centre, radius = _circle_through(outline, small.shape)
        if share > best_share and _is_framed(small, centre, radius):
            best_share, best_radius = share, radius
            if share > _CLEAR_RIM:
                break
    return best_radius and 2 * (best_radius + 0.5) / factor


def _without_margins(photo: Photo) -> Photo:
    """Cut off rows and columns of the corner's colour, such as a page around the photo."""
    step = max(1, max(photo.shape[:2]) // (2 * _SIDE))
    grid = as_bytes(photo[::step, ::step])
    colour = grid[0, 0].astype(float)
    marked = cv2.inRange(grid, colour - _PLAIN, colour + _PLAIN) == 0
    rows, columns = (np.flatnonzero(marked.any(axis=axis)) * step for axis in (1, 0))
    return photo[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) else photo


def _outlines(photo: NDArray[np.uint8]) -> Iterator[NDArray[np.float64]]:
    """N×2 points around each large region that might be the retina."""
    regions = [photo[..., 0] > level for level in _RED_LEVELS]
    for region in regions + [photo[..., 2] < level for level in _BLUE_LEVELS]:
        found, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        for outline in sorted(found, key=len, reverse=True)[:4]:
            yield outline[:, 0].astype(np.float64)


def _circle_through(
    outline: NDArray[np.float64], shape: tuple[int, ...]
) -> tuple[float, NDArray[np.float64], float]:
    """The share of its rim that the outline follows, its centre and its radius."""
    points = outline[((outline > 0) & (outline < np.subtract(shape[1::-1], 1))).all(axis=1)]
    # The enclosing circle is blind to straight cuts, and the fits leave out any notch.
    middle, radius = cv2.minEnclosingCircle(outline.astype(np.float32))
    centre = np.array(middle)
    for slack in (0.07, 0.04, 0.02):
        near = points[abs(np.hypot(*(points - centre).T) - radius) <= max(slack * radius, 1)]
        if len(near) < max(3 * _SMALLEST_RADIUS, _ON_THE_RIM * len(points)):
            return 0, centre, radius
        terms = np.column_stack([2 * near, np.ones(len(near))])
        fit = np.linalg.lstsq(terms, (near**2).sum(axis=1), rcond=None)[0]
        centre = fit[:2]
        radius = math.sqrt(max(fit[2] + centre @ centre, 0))
    if not _SMALLEST_RADIUS <= radius <= _SIDE:
        return 0, centre, radius
    arcs = np.unique((np.arctan2(*(near - centre).T) * _ARCS / math.tau) // 1)
    return len(arcs) / _ARCS, centre, radius


def _is_framed(photo: NDArray[np.uint8], centre: NDArray[np.float64], radius: float) -> bool:
    """Whether what lies just outside is a frame: plain, and not the retina around an optic disc."""
    rows, columns = np.indices(photo.shape[:2])
    distances = np.hypot(columns - centre[0], rows - centre[1])
    ring = photo[(distances > radius + 2) & (distances < radius + 5)].astype(np.int16)
    if len(ring) == 0:
        return False
    red, _, blue = colour = np.median(ring, axis=0)
    is_plain = np.median(np.abs(ring - colour)) <= _PLAIN
    return bool(is_plain and not (red > 70 and red - blue > 30))
