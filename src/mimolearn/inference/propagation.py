"""Expectation propagation (EP) between a linear model and the users' alphabets."""

from functools import cache, cached_property

import numpy as np

from .. import _kernels
from .._checks import finite, parts
from .evidence import Evidence
from .model import PRIOR_PRECISION, LinearDetector, Model, matched_filter

LANES = 32  # the EP kernel takes channel uses in multiples of this
_FIRST_SITE = 1.0  # wider than the prior, which gives fewer errors on loaded arrays
_TOTAL_STEP = 1.0  # a user's site takes this share of its updates in all: slow is accurate
LEAST_SHARE = 1e-3  # of its evidence's variance that a posterior keeps; delays hard decisions
_LOOSE_PRECISION = 1e-3  # of symbols that may have any size
MOST_ROUNDS = 10_000  # EP settles within tens of rounds; this only stops one that would never end

Sites = tuple[np.ndarray, np.ndarray]  # each axis's precision, and precision times mean


@cache
def lower_triangle(size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.tril_indices(size)


class Propagation:
    """Runs the kernel block by block, so that its working arrays stay in cache."""

    block: int
    freedom: float
    real: type[np.floating] = np.float64  # in which the systems are solved
    least_share = LEAST_SHARE

    def __init__(self, model: Model, rounds: int) -> None:
        self.model, self.points, self.rounds = model, parts(model.alphabets.points), rounds
        self.step = min(_TOTAL_STEP / rounds, 0.5)
        self.axes = 2 * len(self.points)  # of all the streams that are solved for

    @cached_property
    def enhancement(self) -> np.ndarray:
        """That of a `LinearDetector` on the same model."""
        return LinearDetector(self.model).enhancement

    def __call__(self, received: np.ndarray) -> Evidence:
        return self.with_gains(received, None)[0]

    def with_gains(
        self, received: np.ndarray, gains: np.ndarray | None
    ) -> tuple[Evidence, np.ndarray]:
        """Detect where (T, K) `gains` multiply the users' channels row by row.

        Also gives each row's misfit: the noise that the users leave unexplained, over what the
        model expects, as a mean of `freedom` independent terms.
        """
        count, size = len(received), 2 * len(self.points)
        padded = -(-count // LANES) * LANES
        z, precision, misfit = np.empty((padded, size)), np.empty((padded, size)), np.ones(count)
        for first in range(0, count, self.block):
            rows = slice(first, first + self.block)
            shape, lanes = (self.axes, len(z[rows])), None
            sites = np.full(shape, _FIRST_SITE, self.real), np.zeros(shape, self.real)
            sites[0][size:] = PRIOR_PRECISION
            if gains is not None:
                lanes = np.zeros(shape)
                lanes[::2] = 1
                lanes[:size, : len(gains[rows])] = parts(gains[rows]).T
            out = Evidence(z[rows], precision[rows])
            self._run(received[rows], lanes, sites, out, misfit[rows])
        return Evidence(z[:count], precision[:count]), misfit

    def _propagate(
        self,
        gram: np.ndarray,
        matched: np.ndarray,
        updates: int,
        sites: Sites,
        out: Evidence,
        *joint: np.ndarray,
    ) -> None:
        _kernels.common.propagate(
            gram, matched, self.points, updates, self.step, self.least_share, *sites, *out, *joint
        )

    def _run(
        self,
        received: np.ndarray,
        gains: np.ndarray | None,
        sites: Sites,
        out: Evidence,
        misfit: np.ndarray,
    ) -> None:
        raise NotImplementedError


class GaussianEP(Propagation):
    """EP between the linear model and the alphabets."""

    block = 1024

    def __init__(self, model: Model, rounds: int) -> None:
        super().__init__(model, rounds)
        self.freedom = max(len(model.channel) - len(self.points), 0)
        self.matched, self.square_gram = matched_filter(model)
        self.shift = (self.matched @ parts(model.offset))[:, None]
        self.gram = self.square_gram[lower_triangle(self.axes)][:, None]

    def _run(
        self,
        received: np.ndarray,
        gains: np.ndarray | None,
        sites: Sites,
        out: Evidence,
        misfit: np.ndarray,
    ) -> None:
        gram, matched = self.gram, np.zeros_like(sites[0])
        with np.errstate(invalid="ignore", over="ignore"):
            matched[:, : len(received)] = (parts(received) @ self.matched.T).T - self.shift
        finite(matched, "received")
        if gains is not None:
            if self.freedom:
                misfit[:] = self._unexplained(received, matched[:, : len(received)]) / self.freedom
            gram = gram.repeat(len(out.z), axis=1)
            _kernels.common.apply_gains(gains, 1, gram, matched)
        self._propagate(gram, matched, self.rounds - 1, sites, out)

    def _unexplained(self, received: np.ndarray, matched: np.ndarray) -> np.ndarray:
        """Each row's whitened energy outside the span of the users' channels."""
        explained = np.sum(matched * (self._loose_inverse @ matched), axis=0) / 2
        return self.model.noise.energies(received, self.model.offset) - explained

    @cached_property
    def _loose_inverse(self) -> np.ndarray:
        return np.linalg.inv(self.square_gram + _LOOSE_PRECISION * np.eye(self.axes))
