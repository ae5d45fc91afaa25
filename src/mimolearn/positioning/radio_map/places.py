"""A survey's geometry: scans pooled into places, and the positions where a user may be."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..._checks import Doubles
from ..base import Indices

REACH_GAPS = 1.5  # users may be this many gaps from a place,
MARGIN_GAPS = 0.5  # and this many outside the places' bounding box
# A survey is taken as scattered at random over the whole box if it reaches this share of it,
FILLED_SHARE = 0.85
CHANCE_HOLE_GAPS = 4.0  # no point between its places is farther than this from one,
IRREGULARITY = 0.3  # and the distances to nearest neighbours vary by this much of their mean
ROUGH_CELLS = 2000


@dataclass(frozen=True, eq=False)
class Places:
    """One floor's scans, pooled."""

    positions: Doubles  # (P, d)
    rss: Doubles  # (P, M): the mean of the readings heard, or NaN
    heard_share: Doubles  # (P, M)
    scan_var: float  # what one scan's variance exceeds a place mean's by, in dB^2
    gap: float  # the typical distance between neighbouring places


def pool(rss: Doubles, positions: Doubles, max_places: int) -> Places:
    """Pool scans at one position or, past `max_places` of those, in one cell of a grid."""
    labels = cell_labels(positions, 0)
    side = np.ptp(positions, axis=0).max() / (4 * max_places)
    while labels.max() >= max_places:
        labels = cell_labels(positions, side)
        side *= 1.2
    members = sparse.csr_array((np.ones(len(rss)), (labels, np.arange(len(rss)))))
    heard = ~np.isnan(rss)
    scans = np.bincount(labels)[:, None]
    counts = members @ heard.astype(float)
    means = members @ np.where(heard, rss, 0) / np.where(counts > 0, counts, np.nan)
    scan_var = float(((rss - means[labels])[heard] ** 2).mean())
    centres = members @ positions / scans
    return Places(centres, means, counts / scans, scan_var, typical_gap(centres))


def cell_labels(positions: Doubles, side: float) -> Indices:
    """Number the occupied cells of a grid; with `side` 0, the distinct positions."""
    # The irrational shift keeps a regular survey off the cells' edges, where rounding decides.
    cells = np.floor((positions - positions.min(axis=0)) / side + np.pi / 10) if side else positions
    return np.unique(cells, axis=0, return_inverse=True)[1].ravel()


def typical_gap(positions: Doubles) -> float:
    """The median edge of the minimum spanning tree, weighted by length.

    Unlike the distance to the nearest neighbour, it ignores jitter among scans at one spot.
    """
    if len(positions) < 2:
        return 0.0
    rest, newest = positions[1:], positions[0]
    squares, lengths = np.full(len(rest), np.inf), []
    while len(rest):  # Prim's algorithm
        squares = np.minimum(squares, ((rest - newest) ** 2).sum(axis=1))
        nearest = squares.argmin()
        lengths.append(np.sqrt(squares[nearest]))
        newest = rest[nearest]
        rest, squares = np.delete(rest, nearest, axis=0), np.delete(squares, nearest)
    edges = np.sort(lengths)[: len(lengths) - len(lengths) // 50]  # not those between buildings
    running = np.cumsum(edges)
    return float(edges[np.searchsorted(running, running[-1] / 2)])


def candidates(places: Places, count: int) -> tuple[Doubles, Doubles]:
    """The centres of about `count` equal cells where a user may be, and a cell's sides."""
    low, high = places.positions.min(axis=0), places.positions.max(axis=0)
    spread = high - low > 1e-9 * places.gap
    centre = (low + high) / 2
    if not spread.any():
        return centre[None], np.zeros_like(centre)
    box = np.where(spread, high - low + 2 * MARGIN_GAPS * places.gap, 0)
    tree = KDTree(places.positions - centre)
    reach = REACH_GAPS * places.gap
    rough, sides = _subdivide(tree, reach, box, box, np.zeros_like(box), ROUGH_CELLS)
    volume = max((tree.query(rough)[0] <= reach).sum(), 1) * sides[spread].prod()
    if volume > FILLED_SHARE * box[spread].prod() and _has_chance_holes_only(tree, places.gap):
        reach, volume = np.inf, box[spread].prod()
    steps = np.maximum(np.round(box / (volume / count) ** (1 / spread.sum())), 1)
    sides = box / steps
    root = sides * 2 ** np.ceil(np.log2(steps))
    points, sides = _subdivide(tree, reach, box, root, sides, 2 * count)
    return points + centre, sides


def _has_chance_holes_only(tree: KDTree, gap: float) -> bool:
    nearest = tree.query(tree.data, [2])[0]
    probes = np.random.default_rng(0).uniform(tree.mins, tree.maxes, (ROUGH_CELLS, tree.m))
    widest = tree.query(probes)[0].max()
    return bool(nearest.std() > IRREGULARITY * nearest.mean() and widest < CHANCE_HOLE_GAPS * gap)


def _subdivide(
    tree: KDTree, reach: float, box: Doubles, root: Doubles, finest: Doubles, limit: int
) -> tuple[Doubles, Doubles]:
    """Halve cells, from one at the box's corner, and keep those in the box and within reach.

    The work follows the surveyed area, not the box, which distant buildings make huge.
    """
    points, sides = (root - box)[None] / 2, root.copy()
    while len(points) < limit and (sides > 1.5 * finest).any():
        axis = np.argmax(np.where(sides > 1.5 * finest, np.round(sides / root.max(), 9), -1))
        sides[axis] /= 2
        step = np.eye(len(box))[axis] * sides / 2
        points = np.vstack([points - step, points + step])
        points = points[points[:, axis] - sides[axis] / 2 < box[axis] / 2 - 1e-6 * sides[axis]]
        if reach < np.inf:
            bound = reach + np.linalg.norm(sides) / 2
            points = points[tree.query(points, distance_upper_bound=bound)[0] < np.inf]
    return points, sides


def in_compact_blocks(points: Doubles, size: int) -> Doubles:
    """Reorder `points` so that each run of `size` lies close together."""
    if len(points) <= size:
        return points
    spans = np.ptp(points, axis=0)
    axis = np.argmax(spans >= spans.max() * (1 - 1e-6))
    points = points[np.argsort(points[:, axis], kind="stable")]
    half = size * (-(-len(points) // size) // 2)
    return np.vstack([in_compact_blocks(part, size) for part in (points[:half], points[half:])])
