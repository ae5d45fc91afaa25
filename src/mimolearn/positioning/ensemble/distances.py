"""Distances between scans."""

import numpy as np

from ... import _kernels
from ..._checks import Doubles
from ...state import LIVE_ANTENNAS, ROWS, Array, Choice, saved
from ..base import Indices
from .scans import strengths

# Each distance's power of the strengths. A higher one leaves more to the strongest antennas.
SORENSEN_POWERS = {"Sørensen": np.e, "linear Sørensen": 1.0}
# Where only one of two scans hears an antenna, "shared" counts a quarter of an 8 dB difference.
MISMATCH_WEIGHT = 0.25
MISMATCH_DB = 8.0
TINY = 1e-12


@saved(
    metric=Choice(*SORENSEN_POWERS, "Euclidean", "shared"),
    fill_value=float,
    references=Array(float, LIVE_ANTENNAS, ROWS),
    sizes=Array(float, ROWS),
)
class Distance:
    """Distances from queries to fixed reference scans, on strengths s = RSS - fill value.

    "Sørensen"         sum |a - b| / sum (a + b), for a and b = s^e
    "linear Sørensen"  the same on s
    "Euclidean"        on s
    "shared"           the rms difference at the antennas that both scans hear, less its mean:
                       free of a power offset, and little moved by a receiver that was off
    """

    def __init__(self, metric: str, rss: Doubles, fill_value: float) -> None:
        self.metric = metric
        self.fill_value = fill_value
        features = self._features(rss)
        self.references = np.ascontiguousarray(features.T)
        self.sizes = self._sizes(features)

    def __call__(self, rss: Doubles) -> Doubles:
        """Shape (queries, references)."""
        queries = self._features(rss)
        sizes = self._sizes(queries)[:, None] + self.sizes
        if self.metric == "Euclidean":
            return np.sqrt(np.maximum(sizes - 2 * queries @ self.references, 0))
        if self.metric == "shared":
            counts, sums, squares = np.empty((3, *sizes.shape))
            _kernels.positioning.shared_differences(queries, self.references, counts, sums, squares)
            # The offset is shrunk, or one shared antenna would be a perfect match.
            squares -= sums**2 / (counts + 1)
            mismatches = MISMATCH_WEIGHT * (sizes - 2 * counts) + TINY
            return np.sqrt((squares + MISMATCH_DB**2 * mismatches) / (counts + mismatches))
        shared = np.empty(sizes.shape)
        _kernels.positioning.shared_strength(queries, self.references, shared)
        return np.maximum(1 - 2 * shared / (sizes + TINY), 0)

    def within(self, groups: Indices) -> Doubles:
        """Distances among each group's references, shape (groups, k, k). Not for "shared"."""
        used, members = np.unique(groups, return_inverse=True)
        rows = np.ascontiguousarray(self.references.T[used])
        gaps = np.empty((*groups.shape, groups.shape[1]))
        squared = self.metric == "Euclidean"
        _kernels.positioning.gaps_within_groups(rows, members.reshape(groups.shape), squared, gaps)
        sizes = self.sizes[groups]
        return np.sqrt(gaps) if squared else gaps / (sizes[:, None] + sizes[:, :, None] + TINY)

    def _features(self, rss: Doubles) -> Doubles:
        features = strengths(rss, self.fill_value)
        if self.metric in SORENSEN_POWERS:
            np.power(features, SORENSEN_POWERS[self.metric], out=features, where=features > 0)
        return features

    def _sizes(self, features: Doubles) -> Doubles:
        if self.metric == "Euclidean":
            return (features**2).sum(axis=1)
        return (features > 0 if self.metric == "shared" else features).sum(axis=1, dtype=float)
