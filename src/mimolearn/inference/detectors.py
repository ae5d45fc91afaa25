"""Separating the users, given a model: LMMSE, and expectation propagation (EP)."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from .. import _kernels
from .._checks import finite, parts
from ..channels.draws import real_form
from ..state import ANTENNAS, USERS, Array, Fields, Sizes, require, saved
from .cells import Cells
from .evidence import Alphabets, Evidence

_LANES = 32  # the EP kernel takes channel uses in multiples of this
_PRIOR_PRECISION = 2.0  # of one real part of a unit-power symbol
_FIRST_SITE = 1.0  # wider than the prior, which gives fewer errors on loaded arrays
_TOTAL_STEP = 1.0  # a user's site takes this share of its updates in all: slow is accurate
_LEAST_SHARE = 1e-3  # of its evidence's variance that a posterior keeps; delays hard decisions
# Tuned. LMMSE makes no errors if its decision margin is this many standard deviations; coarse
# converters need more, since their distortion has heavier tails than noise does.
_SAFE_MARGIN, _SAFE_COARSE_MARGIN = 6, 9
_MEAN_LOSS_DB, _WORST_LOSS_DB = 0.7, 3  # tuned: LMMSE's noise enhancement from which EP pays
MOST_ROUNDS = 10_000  # EP settles within tens of rounds; this only stops one that would never end


@saved(
    channel=Array(complex, ANTENNAS, USERS),
    offset=Array(complex, ANTENNAS),
    noise_var=Array(float, ANTENNAS),
    alphabets=Alphabets,
)
class Model(NamedTuple):
    """The converters' input is ``channel @ point + offset`` plus Gaussian noise."""

    channel: np.ndarray
    offset: np.ndarray
    noise_var: np.ndarray
    alphabets: Alphabets

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        require(np.all(fields["noise_var"] > 0), "a noise variance is not positive")
        return cls(**fields)


@cache
def _lower_triangle(size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.tril_indices(size)


def _matched_filter(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The real (2K, 2N) noise-weighted matched filter, and the (2K, 2K) Gram matrix."""
    mixing = real_form(model.channel)
    matched = mixing * (2 / model.noise_var).repeat(2)
    return matched, matched @ mixing.T


class LinearDetector:
    """Unbiased LMMSE.

    Attributes
    ----------
    enhancement : array, shape (K,)
        How much more noise each user has than it would have alone.
    """

    def __init__(self, model: Model) -> None:
        matched, gram = _matched_filter(model)
        covariance = np.linalg.inv(gram + _PRIOR_PRECISION * np.eye(len(gram)))
        gain = np.maximum(np.einsum("ij,ji->i", covariance, gram), 1e-30)
        self.weights = matched.T @ (covariance / gain)
        self.shift = parts(model.offset) @ self.weights
        self.precision = (gain / covariance.diagonal())[None]
        self.enhancement = np.maximum(gram.diagonal() / self.precision[0], 1)[::2]

    def __call__(self, received: np.ndarray) -> Evidence:
        samples = parts(received)
        with np.errstate(invalid="ignore", over="ignore"):
            return self.evidence(samples @ self.weights.astype(samples.dtype, copy=False))

    def evidence(self, weighted: np.ndarray) -> Evidence:
        return Evidence(finite(weighted - self.shift, "received"), self.precision)


class _Propagation:
    """Runs the kernel block by block, so that its working arrays stay in cache."""

    block: int

    def __init__(self, model: Model, rounds: int) -> None:
        self.points, self.rounds = parts(model.alphabets.points), rounds
        self.step = min(_TOTAL_STEP / rounds, 0.5)

    def __call__(self, received: np.ndarray) -> Evidence:
        count, size = len(received), 2 * len(self.points)
        padded = -(-count // _LANES) * _LANES
        z, precision = np.empty((padded, size)), np.empty((padded, size))
        for first in range(0, count, self.block):
            rows = slice(first, first + self.block)
            shape = (size, len(z[rows]))
            sites = np.full(shape, _FIRST_SITE), np.zeros(shape)
            self._run(received[rows], sites, Evidence(z[rows], precision[rows]))
        return Evidence(z[:count], precision[:count])

    def _run(
        self, received: np.ndarray, sites: tuple[np.ndarray, np.ndarray], out: Evidence
    ) -> None:
        raise NotImplementedError


class GaussianEP(_Propagation):
    """EP between the linear model and the alphabets."""

    block = 1024

    def __init__(self, model: Model, rounds: int) -> None:
        super().__init__(model, rounds)
        self.matched, gram = _matched_filter(model)
        self.shift = (self.matched @ parts(model.offset))[:, None]
        self.gram = gram[_lower_triangle(len(gram))][:, None]

    def _run(
        self, received: np.ndarray, sites: tuple[np.ndarray, np.ndarray], out: Evidence
    ) -> None:
        matched = np.zeros_like(sites[0])
        with np.errstate(invalid="ignore", over="ignore"):
            matched[:, : len(received)] = self.matched @ parts(received).T - self.shift
        finite(matched, "received")
        _kernels.common.propagate(
            self.gram, matched, self.points, self.rounds - 1, self.step, _LEAST_SHARE, *sites, *out
        )


class QuantizedEP(_Propagation):
    """EP among the converters' cells, the linear model and the alphabets.

    Every channel use weights the antennas differently, so each has its own Gram matrix. Those are
    built as one matrix product, in single precision; the systems are solved in double.
    """

    block = 64

    def __init__(self, model: Model, rounds: int, cells: Cells) -> None:
        super().__init__(model, rounds)
        self.cells, self.offset = cells, parts(model.offset)
        self.per_sigma = np.sqrt(2 / model.noise_var).repeat(2)
        self.mixing = (real_form(model.channel) * self.per_sigma).astype(np.float32)
        rows, columns = _lower_triangle(len(self.mixing))
        self.products = self.mixing[rows] * self.mixing[columns]
        self.multiplicity = np.where(rows == columns, 1, 2).astype(np.float32)[:, None]

    def _run(
        self, received: np.ndarray, sites: tuple[np.ndarray, np.ndarray], out: Evidence
    ) -> None:
        kernels, uses = _kernels.common, len(out.z)
        cell_state = np.zeros((6, uses, len(self.offset)), "f")
        low, high, mean, variance, precision, shift = cell_state
        edges = self.cells.edges(finite(received, "received"))
        for target, edge in zip((low, high), edges, strict=True):
            target[: len(edge)] = (edge - self.offset) * self.per_sigma
        variance[:] = np.sum(self.mixing**2, axis=0) / _PRIOR_PRECISION
        joint = np.empty((len(self.mixing), uses), "f"), np.empty((len(self.products), uses), "f")
        for number in range(self.rounds):
            if number:
                np.matmul(joint[0].T, self.mixing, out=mean)
                np.matmul((joint[1] * self.multiplicity).T, self.products, out=variance)
            kernels.update_cell_sites(*cell_state.reshape(6, -1))
            gram, matched = self.products @ precision.T, self.mixing @ shift.T
            updates = 2 if number else 0  # the first cell sites are too rough to decide on
            kernels.propagate(
                gram, matched, self.points, updates, self.step, _LEAST_SHARE, *sites, *out, *joint
            )


Detector = LinearDetector | GaussianEP | QuantizedEP


def needs_propagation(model: Model, linear: LinearDetector, coarse: bool) -> bool:
    """Whether LMMSE both makes errors and leaves something for EP to gain.

    `model` treats the converters as noise, and `linear` is its detector.
    """
    margin = model.alphabets.gaps().min(axis=1) / 2 * np.sqrt(linear.precision[0, ::2])
    if margin.min() > (_SAFE_COARSE_MARGIN if coarse else _SAFE_MARGIN):
        return False
    enhancement_db = 10 * np.log10(linear.enhancement)
    return coarse or enhancement_db.mean() > _MEAN_LOSS_DB or enhancement_db.max() > _WORST_LOSS_DB
