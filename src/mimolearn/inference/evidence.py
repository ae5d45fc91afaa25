"""From an equalizer's output to decisions on each user's own points."""

from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._checks import joined, parts
from ..modulation import Constellation
from ..state import POINTS, ROWS, UNITLESS, USERS, Array, saved

LEAST_LLR = 1e-6  # a bound of 0 would lose the sign, which is the decision
_AVERAGED_ROWS = 1024  # are enough for a mean variance


@saved(
    points=Array(complex, USERS, POINTS, most=UNITLESS), spread=Array(float, USERS, POINTS, least=0)
)
class Alphabets(NamedTuple):
    """Where each user's amplifier puts the constellation, shape (K, order)."""

    points: np.ndarray
    spread: np.ndarray  # variance of each point's estimate

    def gaps(self) -> np.ndarray:
        """Each point's distance to the nearest other one."""
        itself = np.diag(np.full(self.points.shape[1], np.inf))
        return (np.abs(self.points[..., None] - self.points[:, None]) + itself).min(axis=2)

    def spacing(self) -> np.ndarray:
        """Each user's median gap, shape (K,)."""
        ordered, middle = np.sort(self.gaps(), axis=1), self.points.shape[1] // 2
        return (ordered[:, middle - 1] + ordered[:, middle]) / 2


@saved(z=Array(float, ROWS, 2 * USERS), precision=Array(float, ROWS, 2 * USERS, least=0))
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

    def symbols(
        self, alphabets: Alphabets, constellation: Constellation, indices: np.ndarray
    ) -> np.ndarray:
        """The decided points as they were before the amplifier, plus the error about them."""
        distorted = alphabets.points[np.arange(indices.shape[1]), indices]
        sent = constellation.points[indices]
        return sent + (joined(self.z) - distorted) * np.sign(sent * distorted.conj())

    @property
    def variance(self) -> np.ndarray:
        """Each user's mean complex noise variance, shape (K,)."""
        rows = self.precision[:: len(self.precision) // _AVERAGED_ROWS + 1]
        return (np.sum(1 / rows, axis=0) / max(len(rows), 1)).reshape(-1, 2).sum(axis=1)


class _Decisions(NamedTuple):
    indices: np.ndarray  # (T, K), as from `detect`
    symbols: np.ndarray  # (T, K), as from `equalize`
    llr: np.ndarray  # (T, K, bits)


class Detection(_Decisions):
    """All that a receiver says about a block. It unpacks as `indices, symbols, llr`.

    Attributes
    ----------
    distorted : complex array of shape (T, K)
        Estimates of the amplifiers' outputs, on the scale of `points_`.
    lost : array of shape (T, K), or None
        Not 0 where a decision cannot be trusted, if the receiver judges that. The values are those
        of `inference.lock.Loss`, which say why.
    """

    distorted: np.ndarray
    lost: np.ndarray | None

    def __new__(
        cls,
        indices: np.ndarray,
        symbols: np.ndarray,
        llr: np.ndarray,
        distorted: np.ndarray | None = None,
        lost: np.ndarray | None = None,
    ) -> "Detection":
        made = super().__new__(cls, indices, symbols, llr)
        made.distorted, made.lost = symbols if distorted is None else distorted, lost
        return made

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        alphabets: Alphabets,
        constellation: Constellation,
        dtype: np.dtype,
        indices: np.ndarray,
        llr: np.ndarray,
    ) -> "Detection":
        return cls(
            indices,
            evidence.symbols(alphabets, constellation, indices).astype(dtype, copy=False),
            llr.astype(np.finfo(dtype).dtype, copy=False),
            joined(evidence.z).astype(dtype, copy=False),
        )

    @classmethod
    def joined(cls, pieces: "list[Detection]") -> "Detection":
        """Consecutive blocks as one."""
        if len(pieces) == 1:
            return pieces[0]
        fields = zip(*((*each, each.distorted, each.lost) for each in pieces), strict=True)
        return cls(*(None if each[0] is None else np.concatenate(each) for each in fields))  # type: ignore[arg-type]

    def doubted(self, chance: np.ndarray, lost: np.ndarray) -> "Detection":
        """With LLRs that allow for this (T, K) chance that a decision is a mere guess."""
        most = np.log(2 / np.maximum(chance, 1e-300) - 1).astype(self.llr.dtype)[..., None]
        most += LEAST_LLR
        llr = np.minimum(np.maximum(self.llr, -most), most)
        return Detection(self.indices, self.symbols, llr, self.distorted, lost)
