"""Distances between scans."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from ... import _kernels
from ..._checks import Doubles
from ...state import LIVE_ANTENNAS, ROWS, Array, Choice, Fields, Sizes, assembled, saved
from ..base import Indices
from .scans import strengths

SORENSEN, EUCLIDEAN, COSINE, SHARED = range(4)  # as in the kernel
# Where only one of two scans hears an antenna, "shared" counts a quarter of an 8 dB difference.
MISMATCH_WEIGHT = 0.25
MISMATCH_DB = 8.0
TINY = 1e-12


class Metric(NamedTuple):
    comparison: int
    power: float = 1.0  # of the strengths; a higher one leaves more to the strongest antennas
    balance: float = 0.0  # each scan is divided by this power of its size


METRICS = {
    "Sørensen": Metric(SORENSEN, np.e),
    "linear Sørensen": Metric(SORENSEN),
    "balanced Sørensen": Metric(SORENSEN, np.e, 0.5),
    "cosine": Metric(COSINE, 2.0, 0.5),
    "Euclidean": Metric(EUCLIDEAN),
    "shared": Metric(SHARED),
}


@saved(
    metric=Choice(*METRICS),
    fill_value=float,
    references=Array(float, LIVE_ANTENNAS, ROWS),
    sizes=Array(float, ROWS),
)
class Distance:
    """Distances from queries to fixed reference scans, on strengths s = RSS - fill value.

    "Sørensen"           sum |a - b| / sum (a + b), for a and b = s^e
    "linear Sørensen"    the same on s
    "balanced Sørensen"  the same on s^e / sqrt(sum s^e), which forgives half of a device's gain
    "cosine"             1 - the cosine between the scans' s^2, which forgives all of it
    "Euclidean"          on s
    "shared"             the rms difference at the antennas that both scans hear, less its mean:
                         free of a power offset, and little moved by a receiver that was off
    """

    def __init__(self, metric: str, heard: csr_array, fill_value: float) -> None:
        self.metric = metric
        self.fill_value = fill_value
        features, self.sizes = self._features(heard)
        self._index(features)

    def nearest(self, rss: Doubles, count: int) -> tuple[Indices, Doubles]:
        """The nearest references and their distances, each (queries, count), nearest first."""
        queries, sizes = self._features(csr_array(strengths(rss, self.fill_value)))
        comparison = METRICS[self.metric].comparison
        rows, distances = np.zeros((len(rss), count), np.intp), np.full((len(rss), count), np.inf)
        _kernels.positioning.nearest_references(
            queries.toarray(),
            sizes,
            *self._by_antenna,
            self.sizes,
            comparison,
            MISMATCH_WEIGHT,
            MISMATCH_DB**2,
            np.empty((3, len(self.sizes))),
            rows,
            distances,
        )
        distances = distances.clip(0)
        return rows, np.sqrt(distances) if comparison in (EUCLIDEAN, SHARED) else distances

    def within(self, groups: Indices) -> Doubles:
        """Distances among each group's references, shape (groups, k, k). Not for "shared"."""
        used, members = np.unique(groups, return_inverse=True)
        gaps = np.empty((*groups.shape, groups.shape[1]))
        comparison = METRICS[self.metric].comparison
        _kernels.positioning.gaps_within_groups(
            self._by_row[used].toarray(),
            members.reshape(groups.shape),
            comparison != SORENSEN,
            gaps,
        )
        if comparison == EUCLIDEAN:
            return np.sqrt(gaps)
        sizes = self.sizes[groups]
        return gaps / (sizes[:, None] + sizes[:, :, None] + TINY)

    def _features(self, heard: csr_array) -> tuple[csr_array, Doubles]:
        """What the kernel compares, and each scan's size."""
        comparison, power, balance = METRICS[self.metric]
        degree = {SHARED: 0, SORENSEN: 1}.get(comparison, 2)
        rows = np.repeat(np.arange(heard.shape[0]), np.diff(heard.indptr))
        values = heard.data**power
        values /= np.bincount(rows, values**degree)[rows] ** balance + TINY * balance
        sizes = np.bincount(rows, values**degree, heard.shape[0]).astype(float)
        return csr_array((values, heard.indices, heard.indptr), heard.shape), sizes

    def _index(self, features: Any) -> None:
        columns = features.tocsc()
        self.counts = np.diff(features.indptr)  # of the antennas that each reference hears
        self._by_row = features
        self._by_antenna = (
            columns.indptr.astype(np.intp),
            columns.indices.astype(np.intp),
            columns.data,
        )

    def to_saved(self) -> Fields:
        return {"references": self._by_row.T.toarray(order="C")}

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        references = fields.pop("references")
        distance = assembled(cls, fields)
        distance._index(csr_array(references.T))
        return distance
