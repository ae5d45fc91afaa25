"""The methods that `Localizer` blends. Each is fitted when it is made, and keeps only arrays."""

from typing import NamedTuple, Protocol, Self

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from ... import _kernels
from ..._checks import Doubles
from ...state import (
    COORDINATES,
    LIVE_ANTENNAS,
    ROWS,
    Array,
    Fields,
    Size,
    Sizes,
    assembled,
    require,
    saved,
)
from ..base import Indices
from ..modes import scatter
from .distances import TINY, Distance
from .scans import Disturbance, Scans, strengths

NEIGHBOURS = 24
# Each variant's number of neighbours, and the power of 1 / distance that weights them.
WEIGHTINGS = ((3, 1), (NEIGHBOURS, 8), (12, 1))
CLOSENESS_POWER = 8
MEDIAN_STEPS = 6
MEDIAN_SOFTNESS = 0.3  # of the mean distance: nearer points are averaged, not chosen between
GP_NOISE_SHARE = 0.02
TREES = 20
TREE_FEATURES = 24  # the most antennas tried at a split, which sets the cost
TREE_ROWS = (3000, 8000)  # least and most, counting disturbed copies
TREE_COPIES = 8
TREE_DISTURBANCE = Disturbance(noise_db=3.0, offset_db=3.0, loss=0.5)
TARGETS = Size("coordinates and floors")
_TREES, _NODES = Size("trees"), Size("tree nodes")


class Prediction(NamedTuple):
    """A method's answer to n queries."""

    estimates: Doubles  # of `Scans.targets`, shape (n, variants, targets)
    misfit: Doubles | None = None  # signs that the survey explains a query badly, shape (n, signs)
    cov: Doubles | None = None  # the method's own view of its error, shape (n, d, d)


class Candidate(Protocol):
    def __call__(self, rss: Doubles) -> Prediction: ...


def median_weights(points: Doubles, weights: Doubles) -> Doubles:
    """Weights (n, k) whose mean of points (n, k, d) is near their weighted geometric median."""
    found = weights
    for _ in range(MEDIAN_STEPS):  # Weiszfeld's iteration
        gaps = np.linalg.norm(points - found[:, None] @ points, axis=2)
        found = weights / (gaps + MEDIAN_SOFTNESS * (weights * gaps).sum(1, keepdims=True) + TINY)
        found /= found.sum(axis=1, keepdims=True)
    return found


@saved(
    distance=Distance, targets=Array(float, ROWS, TARGETS), dimensions=COORDINATES, gives_cues=bool
)
class Neighbours:
    """Weighted means of the nearest scans; with `gives_cues`, also a misfit and a covariance."""

    def __init__(self, scans: Scans, metric: str, gives_cues: bool = False) -> None:
        self.distance = Distance(metric, scans.heard, scans.fill_value)
        self.targets = scans.targets
        self.dimensions = scans.offsets.shape[1]
        self.gives_cues = gives_cues

    def __call__(self, rss: Doubles) -> Prediction:
        nearest, distances = self.distance.nearest(rss, min(NEIGHBOURS, len(self.targets)))
        distances += TINY
        weights = self._weights(nearest, distances)
        weights /= weights.sum(axis=2, keepdims=True)
        targets = self.targets[nearest]
        if not self.gives_cues:
            return Prediction(weights @ targets)
        cov = scatter(targets[..., : self.dimensions], weights.mean(axis=1))
        return Prediction(weights @ targets, self._misfit(rss, nearest, distances), cov)

    def cloud(self, rss: Doubles) -> tuple[Doubles, Doubles]:
        """The nearest scans' positions (n, k, d), and weights that do not single out the first."""
        nearest, distances = self.distance.nearest(rss, min(NEIGHBOURS, len(self.targets)))
        weights = ((distances[:, :1] + TINY) / (distances + TINY)) ** (CLOSENESS_POWER / 2)
        return self.targets[nearest, : self.dimensions], weights / weights.sum(1, keepdims=True)

    def _misfit(self, rss: Doubles, nearest: Indices, distances: Doubles) -> Doubles:
        return np.column_stack([distances[:, 0], distances.mean(axis=1)])

    def _weights(self, nearest: Indices, distances: Doubles) -> Doubles:
        """Shape (n, variants, neighbours)."""
        closeness = distances[:, :1] / distances
        ranks = np.arange(nearest.shape[1])
        return np.stack([closeness**power * (ranks < k) for k, power in WEIGHTINGS], 1)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        require(len(fields["distance"].sizes) == sizes[ROWS] > 0, "the neighbours do not add up")
        return assembled(cls, fields)


class MedianNeighbours(Neighbours):
    """The nearest scans' weighted mean, and their geometric median.

    Where the neighbours lie in two clusters, the median picks one and the mean falls between.
    The misfits are the distance to the nearest scan, and two signs of another device: the ratio of
    the number of antennas heard to the neighbours', and that ratio or its inverse if greater.
    """

    def _misfit(self, rss: Doubles, nearest: Indices, distances: Doubles) -> Doubles:
        heard = np.count_nonzero(rss > self.distance.fill_value, axis=1)
        ratio = (heard + 1) / (self.distance.counts[nearest].mean(axis=1) + 1)
        return np.column_stack([distances[:, 0], ratio, np.maximum(ratio, 1 / ratio)])

    def _weights(self, nearest: Indices, distances: Doubles) -> Doubles:
        weights = (distances[:, :1] / distances) ** CLOSENESS_POWER
        weights /= weights.sum(axis=1, keepdims=True)
        points = self.targets[nearest, : self.dimensions]
        return np.stack([weights, median_weights(points, weights)], axis=1)


class LocalGP(Neighbours):
    """A GP from RSS to position on each query's nearest scans, with an unknown constant mean.

    The kernel is exp(-distance / scale), and the scale is the neighbours' mean distance. Unlike a
    weighted mean, it discounts neighbours that repeat each other and can reach past them.
    """

    def _weights(self, nearest: Indices, distances: Doubles) -> Doubles:
        scale = distances.mean(axis=1, keepdims=True)
        kernel = np.exp(-self.distance.within(nearest) / scale[..., None])
        kernel += GP_NOISE_SHARE * np.eye(nearest.shape[1])
        right_sides = np.stack([np.exp(-distances / scale), np.ones_like(distances)], axis=2)
        weights, for_mean = np.moveaxis(np.linalg.solve(kernel, right_sides), 2, 0)
        shortfall = (1 - weights.sum(axis=1)) / for_mean.sum(axis=1)
        return (weights + shortfall[:, None] * for_mean)[:, None]


@saved(
    fill_value=float,
    roots=Array(np.int32, _TREES),
    children=Array(np.int32, _NODES, 2),
    features=Array(np.int32, _NODES),
    thresholds=Array(float, _NODES),
    values=Array(float, _NODES, TARGETS),
)
class Forest:
    """Extremely randomised trees, as flat node arrays."""

    def __init__(self, grown: ExtraTreesRegressor, units: Doubles, fill_value: float) -> None:
        trees = [estimator.tree_ for estimator in grown.estimators_]
        self.fill_value = fill_value
        self.roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]], dtype=np.int32)
        self.children = np.vstack(
            [
                np.column_stack([tree.children_left, tree.children_right]) + root
                for tree, root in zip(trees, self.roots, strict=True)
            ]
        ).astype(np.int32)
        self.features = np.concatenate([tree.feature for tree in trees]).astype(np.int32)
        self.thresholds = np.concatenate([tree.threshold for tree in trees])
        self.values = np.vstack([tree.value[:, :, 0] for tree in trees]) * units

    @classmethod
    def grow(cls, scans: Scans, rng: np.random.Generator) -> "Forest":
        """Fit to the scans and to disturbed copies of them."""
        count = len(scans.rss)
        total = min(np.clip(2 * count, *TREE_ROWS), TREE_COPIES * count)
        rows = np.resize(rng.permutation(count), total)
        clean = min(count, total // 2)
        rss = np.vstack(
            [scans.rss[rows[:clean]], scans.disturbed(rows[clean:], TREE_DISTURBANCE, rng)]
        )
        # A wrong floor weighs in the splits as a fair part of the survey's width does.
        spread = float(scans.offsets.std(axis=0).max()) or 1.0
        units = np.repeat([spread, 4.0], [scans.offsets.shape[1], scans.n_floors])
        grown = ExtraTreesRegressor(
            TREES,
            max_features=int(np.clip(0.3 * rss.shape[1], 1, TREE_FEATURES)),
            min_samples_leaf=2,
            random_state=rng.integers(2**31),
        )
        grown.fit(tree_inputs(rss, scans.fill_value), scans.targets[rows] / units)
        return cls(grown, units, scans.fill_value)

    def __call__(self, rss: Doubles) -> Prediction:
        leaves = np.empty((len(rss), len(self.roots)), np.int32)
        inputs = tree_inputs(rss, self.fill_value)
        _kernels.positioning.find_leaves(
            inputs, self.roots, self.children, self.features, self.thresholds, leaves
        )
        return Prediction(self.values[leaves].mean(axis=1, keepdims=True))

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        """The kernel walks the trees unchecked, so every step must lead onwards and stay inside."""
        roots, features, nodes = fields["roots"], fields["features"], sizes[_NODES]
        inner = np.flatnonzero(features >= 0)
        children = fields["children"][inner]
        require(np.all((roots >= 0) & (roots < nodes)), "a tree has no root")
        require(np.all((children > inner[:, None]) & (children < nodes)), "a tree is malformed")
        require(features.max() < sizes[LIVE_ANTENNAS], "a tree reads an antenna that is not there")
        return assembled(cls, fields)


def tree_inputs(rss: Doubles, fill_value: float) -> np.ndarray:
    return strengths(rss, fill_value).astype(np.float32)
