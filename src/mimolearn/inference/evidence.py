"""From an equalizer's output to decisions on each user's own points."""

from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._checks import joined, parts
from ..modulation import Constellation
from ..state import POINTS, ROWS, USERS, Array, saved


@saved(points=Array(complex, USERS, POINTS), spread=Array(float, USERS, POINTS))
class Alphabets(NamedTuple):
    """Where each user's amplifier puts the constellation, shape (K, order)."""

    points: np.ndarray
    spread: np.ndarray  # variance of each point's estimate

    def gaps(self) -> np.ndarray:
        """Each point's distance to the nearest other one."""
        itself = np.diag(np.full(self.points.shape[1], np.inf))
        return np.array([(np.abs(own[:, None] - own) + itself).min(axis=1) for own in self.points])

    def spacing(self) -> np.ndarray:
        """Each user's median gap, shape (K,)."""
        return np.median(self.gaps(), axis=1)


@saved(z=Array(float, ROWS, 2 * USERS), precision=Array(float, ROWS, 2 * USERS))
class Evidence(NamedTuple):
    """Each user's amplifier output, seen through Gaussian noise. Parts are interleaved."""

    z: np.ndarray  # (T, 2K)
    precision: np.ndarray  # (T, 2K), or (1, 2K) where it does not vary

    def indices(self, alphabets: Alphabets) -> np.ndarray:
        out = np.empty((len(self.z), len(alphabets.points)), np.int64)
        _kernels.common.nearest_point(*self, parts(alphabets.points), out)
        return out

    def llr(self, alphabets: Alphabets) -> np.ndarray:
        users, order = alphabets.points.shape
        out = np.empty((len(self.z), users, order.bit_length() - 1))
        _kernels.common.point_llr(*self, parts(alphabets.points), alphabets.spread, out)
        return out

    def probabilities(self, alphabets: Alphabets) -> tuple[np.ndarray, np.ndarray]:
        """Each point's posterior, shape (K, order, T), and each user's log-likelihood."""
        out, fit = np.empty((*alphabets.points.shape, len(self.z))), np.zeros(len(alphabets.points))
        points = parts(alphabets.points)
        _kernels.common.point_probabilities(*self, points, alphabets.spread, out, fit)
        return out, fit

    def symbols(self, alphabets: Alphabets, constellation: Constellation) -> np.ndarray:
        """The decided points as they were before the amplifier, plus the error about them."""
        indices = self.indices(alphabets)
        distorted = alphabets.points[np.arange(indices.shape[1]), indices]
        sent = constellation.points[indices]
        return sent + (joined(self.z) - distorted) * np.sign(sent * distorted.conj())

    @property
    def variance(self) -> np.ndarray:
        """Each user's mean complex noise variance, shape (K,)."""
        return np.mean(1 / self.precision, axis=0).reshape(-1, 2).sum(axis=1)


class Detection(NamedTuple):
    """All that a receiver says about a block."""

    indices: np.ndarray  # (T, K), as from `detect`
    symbols: np.ndarray  # (T, K), as from `equalize`
    llr: np.ndarray  # (T, K, bits)
    distorted: np.ndarray  # (T, K), estimates of the amplifiers' outputs, on the scale of `points_`

    @classmethod
    def of(
        cls, evidence: Evidence, alphabets: Alphabets, constellation: Constellation, dtype: np.dtype
    ) -> "Detection":
        return cls(
            evidence.indices(alphabets),
            evidence.symbols(alphabets, constellation).astype(dtype),
            evidence.llr(alphabets).astype(np.finfo(dtype).dtype),
            joined(evidence.z).astype(dtype),
        )
