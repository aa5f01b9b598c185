"""Keeps a maximum-weight matching optimal while predicted pixels come and go.

Every vertex has a price (its dual variable), and the matching is optimal exactly when

1. no price is negative, and the prices at the ends of an edge add up to at least its weight;
2. they add up to exactly its weight if the edge is matched;
3. every unmatched vertex has price zero.

The first two always hold. A pixel that appears, or the mate of one that vanishes, may break the
third, and one Dijkstra search from that vertex mends it without breaking it anywhere else.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.metrics.edges.changes import Changes
from ppseg_repro.metrics.edges.graph import Graph
from ppseg_repro.metrics.edges.jit import kernel, step

FREE = -1
_ABSENT = 1 << 29  # The price of a pixel that is not in the cut: no search reaches it.
_UNREACHED = 1 << 30


class Matching(NamedTuple):
    """By vertex."""

    mates: NDArray[np.int32]
    prices: NDArray[np.int32]


class _Search(NamedTuple):
    """Scratch space. Only vertices on the side opposite the root are given a distance."""

    distances: NDArray[np.int32]
    parents: NDArray[np.int32]
    reached: NDArray[np.uint32]
    """The settled vertices, followed by the frontier."""
    shortcuts: NDArray[np.uint32]
    widowed: NDArray[np.int32]
    """The true pixels whose mates have just vanished."""


def match_cuts(
    graph: Graph, changes: Changes, matched_by_anyone: NDArray[np.uint8]
) -> tuple[NDArray[np.int64], Matching]:
    """The number of matches at each step of `changes`, and the matching after the last.

    Sets bit `step % 8` of `matched_by_anyone[step // 8, id]` for each matched predicted pixel.
    """
    vertices = len(graph.starts) - 1
    matching = Matching(np.full(vertices, FREE, np.int32), np.zeros(vertices, np.int32))
    matching.prices[graph.true_pixels :] = _ABSENT
    search = _Search(
        distances=np.full(vertices, _UNREACHED, np.int32),
        parents=np.empty(vertices, np.int32),
        reached=np.empty(vertices + 1, np.uint32),
        shortcuts=np.empty(vertices, np.uint32),
        widowed=np.empty(graph.true_pixels, np.int32),
    )
    matches = np.empty(len(changes.seen), np.int64)
    _walk(graph, changes, matching, search, matches, matched_by_anyone)
    return matches, matching


@kernel
def _walk(
    graph: Graph, changes: Changes, matching: Matching, search: _Search, matches: Any, hits: Any
) -> None:
    for index in range(len(matches)):
        toggled = changes.toggled[changes.starts[index] : changes.starts[index + 1]]
        widows = _remove_vanished(toggled, graph.true_pixels, matching, search.widowed)
        # A thinned line often just shifts, so the new pixels go first: they take up most widows.
        for pixel in toggled:
            if pixel >= 0:
                vertex = graph.true_pixels + pixel
                matching.prices[vertex] = _lowest_price(vertex, graph, matching.prices)
                if matching.prices[vertex] > 0:
                    _mend(vertex, graph, matching, search)
        for vertex in search.widowed[:widows]:
            if matching.mates[vertex] == FREE and matching.prices[vertex] > 0:
                _mend(vertex, graph, matching, search)
        predicted = matching.mates[graph.true_pixels : graph.true_pixels + changes.seen[index]]
        matches[index] = _record_matched(predicted, hits[index >> 3], index & 7)


@step
def _remove_vanished(toggled: Any, true_pixels: int, matching: Matching, widowed: Any) -> int:
    """Take pixels out, and list the true pixels that lose their mates. Returns how many do."""
    widows = 0
    for pixel in toggled:
        if pixel < 0:
            vertex = true_pixels + ~pixel
            mate = matching.mates[vertex]
            matching.prices[vertex] = _ABSENT
            if mate != FREE:
                matching.mates[vertex] = matching.mates[mate] = FREE
                widowed[widows] = mate
                widows += 1
    return widows


@step
def _lowest_price(vertex: int, graph: Graph, prices: Any) -> int:
    price = 0
    for edge in range(graph.starts[vertex], graph.starts[vertex + 1]):
        price = max(price, graph.weights[edge] - prices[graph.neighbours[edge]])
    return price


@step
def _record_matched(mates: Any, hits: Any, bit: int) -> int:
    matched = 0
    for pixel in range(len(mates)):
        hits[pixel] |= (mates[pixel] != FREE) << bit
        matched += mates[pixel] != FREE
    return matched


@step
def _mend(root: int, graph: Graph, matching: Matching, search: _Search) -> None:
    """Match an unmatched vertex, or bring its price to zero, whichever keeps the optimum."""
    end, length, reached = _cheapest_path(root, graph, matching, search)
    matching.prices[root] -= length
    for vertex in search.reached[:reached]:
        rise = max(length - search.distances[vertex], 0)
        matching.prices[vertex] += rise
        matching.prices[matching.mates[vertex]] -= rise
        search.distances[vertex] = _UNREACHED
    if end != FREE:
        _flip_path(end, matching.mates, search.parents)


@step
def _cheapest_path(
    root: int, graph: Graph, matching: Matching, search: _Search
) -> tuple[int, int, int]:
    """Search alternating paths from the root; an edge's length is its prices less its weight.

    A path ends at an unmatched vertex, or at one whose mate is left unmatched for the mate's
    price. Returns that vertex (FREE if the root itself is best left unmatched), the path's length
    and the number of vertices reached.
    """
    mates, prices = matching
    distances, parents, reached, shortcuts, _ = search
    end, best = FREE, prices[root]
    settled = count = 0
    vertex, distance = np.uint32(root), 0
    while True:
        base = distance + prices[vertex]
        for edge in shortcuts[: _list_shortcuts(vertex, base, best, graph, prices, search)]:
            other = graph.neighbours[edge]
            length = base + prices[other] - graph.weights[edge]
            if length >= best:
                continue
            parents[other] = vertex
            if mates[other] == FREE:
                end, best = other, length
                continue
            reached[count] = other
            count += distances[other] == _UNREACHED
            distances[other] = length
            if length + prices[mates[other]] < best:
                end, best = other, length + prices[mates[other]]
        if settled == count or best == distance:
            return end, best, count
        nearest = _settle_nearest(reached, settled, count, distances)
        settled += 1
        vertex, distance = np.uint32(mates[nearest]), distances[nearest]
        if distance >= best:
            return end, best, count


@step
def _list_shortcuts(
    vertex: Any, base: int, best: int, graph: Graph, prices: Any, search: _Search
) -> int:
    """List a vertex's edges that shorten a path, and count them. Few do, and no branch is spent
    on the others."""
    found = 0
    for edge in range(graph.starts[vertex], graph.starts[vertex + 1]):
        other = graph.neighbours[edge]
        search.shortcuts[np.uint64(found)] = edge
        found += base + prices[other] - graph.weights[edge] < min(best, search.distances[other])
    return found


@step
def _settle_nearest(reached: Any, settled: int, count: int, distances: Any) -> int:
    """Move the frontier's nearest vertex to its front. Along a contour this beats a heap."""
    least: Any = 1 << 62
    for place in range(np.uint64(settled), np.uint64(count)):
        least = min(least, np.int64(distances[reached[place]]) << 32 | np.int64(place))
    place = least & 0xFFFFFFFF
    reached[settled], reached[place] = reached[place], reached[settled]
    return reached[settled]


@step
def _flip_path(end: int, mates: Any, parents: Any) -> None:
    """Swap the matched and unmatched edges on the way from `end` back to the root."""
    if mates[end] != FREE:
        mates[mates[end]] = FREE
    while end != FREE:
        parent = parents[end]
        previous = mates[parent]
        mates[end], mates[parent] = parent, end
        end = previous
