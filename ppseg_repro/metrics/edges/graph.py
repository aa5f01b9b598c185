"""The graph that joins one annotator's pixels to the predicted pixels within tolerance."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.metrics.edges.jit import kernel


class Disc(NamedTuple):
    """The offsets within tolerance of a pixel, and what a match at each is worth."""

    dy: NDArray[np.int64]
    dx: NDArray[np.int64]
    weights: NDArray[np.int32]


class Graph(NamedTuple):
    """True pixels are the first vertices; predicted pixel `id` is vertex `true_pixels + id`."""

    true_pixels: int
    starts: NDArray[np.uint32]
    """Vertex v has the edges from `starts[v]` up to `starts[v + 1]`."""
    neighbours: NDArray[np.uint32]
    weights: NDArray[np.int32]


@lru_cache(maxsize=8)
def tolerance_disc(radius: float) -> Disc:
    """The benchmark's weights: a large reward for any match, less its length in 1/100 pixel."""
    reach = int(radius)
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    inside = dy**2 + dx**2 <= radius**2
    dy, dx = dy[inside], dx[inside]
    weights = math.ceil(10000 * radius) - np.rint(100 * np.hypot(dy, dx))
    return Disc(dy, dx, weights.astype(np.int32))


def build_graph(truth: NDArray[np.bool_], ids: NDArray[np.int32], seen: int, disc: Disc) -> Graph:
    """Join the pixels of H×W `truth` to the `seen` predicted pixels that `ids` numbers."""
    pixels = np.flatnonzero(truth)
    most_edges = 2 * len(pixels) * len(disc.weights) + 1  # Pages never written cost no memory.
    graph = Graph(
        true_pixels=len(pixels),
        starts=np.zeros(len(pixels) + seen + 1, np.uint32),
        neighbours=np.empty(most_edges, np.uint32),
        weights=np.empty(most_edges, np.int32),
    )
    _link_true_pixels(pixels, ids, disc, graph)
    _link_back(graph)
    return graph


@kernel
def _link_true_pixels(pixels: Any, ids: Any, disc: Disc, graph: Graph) -> None:
    height, width = ids.shape
    edges = 0
    for vertex, pixel in enumerate(pixels):
        row, column = pixel // width, pixel % width
        for offset in range(len(disc.weights)):
            y, x = row + disc.dy[offset], column + disc.dx[offset]
            if 0 <= y < height and 0 <= x < width:
                # Written either way and kept only if there is a pixel: faster than a branch.
                graph.neighbours[np.uint64(edges)] = graph.true_pixels + ids[y, x]
                graph.weights[np.uint64(edges)] = disc.weights[offset]
                edges += ids[y, x] >= 0
        graph.starts[vertex + 1] = edges


@kernel
def _link_back(graph: Graph) -> None:
    """Give the predicted pixels the same edges, by a counting sort."""
    true_pixels, starts, neighbours, weights = graph
    edges = starts[true_pixels]
    for edge in range(edges):
        starts[neighbours[edge] + 1] += 1
    # starts[v + 1] becomes the place of v's first edge, and moves to its end as they are written.
    place = edges
    for vertex in range(true_pixels, len(starts) - 1):
        degree = starts[vertex + 1]
        starts[vertex + 1] = place
        place += degree
    for vertex in range(true_pixels):
        for edge in range(starts[vertex], starts[vertex + 1]):
            cursor = neighbours[edge] + 1
            neighbours[starts[cursor]], weights[starts[cursor]] = vertex, weights[edge]
            starts[cursor] += 1
