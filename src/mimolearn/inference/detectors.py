"""Separating the users, given a model: LMMSE, and expectation propagation (EP)."""

from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy  # its parts load on first use

from .. import _kernels
from .._checks import aligned_zeros, finite, joined, parts
from ..channels.draws import real_form
from ..modulation import constellation_of
from ..state import ANTENNAS, USERS, Array, Fields, Maybe, Sizes, require, saved
from .cells import Cells
from .evidence import Alphabets, Evidence
from .noise import INTERFERERS, Noise

LANES = 32  # the EP kernel takes channel uses in multiples of this
_PRIOR_PRECISION = 2.0  # of one real part of a unit-power symbol
_FIRST_SITE = 1.0  # wider than the prior, which gives fewer errors on loaded arrays
_TOTAL_STEP = 1.0  # a user's site takes this share of its updates in all: slow is accurate
_LEAST_SHARE = 1e-3  # of its evidence's variance that a posterior keeps; delays hard decisions
# Tuned. LMMSE makes no errors if its decision margin is this many standard deviations; coarse
# converters need more, since their distortion has heavier tails than noise does.
_SAFE_MARGIN, _SAFE_COARSE_MARGIN = 6, 9
_MEAN_LOSS_DB, _WORST_LOSS_DB = 0.7, 3  # tuned: LMMSE's noise enhancement from which EP pays
_LOOSE_PRECISION = 1e-3  # of symbols that may have any size
_INFORMATIVE_SHARE = 0.125  # tuned: of coarse converters, those whose input lies near an edge
# Tuned. Once PSK symbols are nearly sure, no input may lie near an edge, and the converters' sites
# would forget what made them sure. So each round keeps a share of those, and posteriors stay wider.
_PSK_DAMPING, _PSK_LEAST_SHARE = 0.5, 0.2
_SAMPLED_ROWS = 512  # give an error's variance to about 5%
MOST_ROUNDS = 10_000  # EP settles within tens of rounds; this only stops one that would never end

Sites = tuple[np.ndarray, np.ndarray]  # each axis's precision, and precision times mean


@saved(
    channel=Array(complex, ANTENNAS, USERS),
    offset=Array(complex, ANTENNAS),
    noise_var=Array(float, ANTENNAS),
    alphabets=Alphabets,
    interference=Maybe(Array(complex, INTERFERERS, ANTENNAS)),
)
class Model(NamedTuple):
    """The converters' input is ``channel @ point + offset`` plus Gaussian noise."""

    channel: np.ndarray
    offset: np.ndarray
    noise_var: np.ndarray
    alphabets: Alphabets
    interference: np.ndarray | None = None  # as in `Noise`

    @property
    def noise(self) -> Noise:
        return Noise(self.noise_var, self.interference)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        require(np.all(fields["noise_var"] > 0), "a noise variance is not positive")
        return cls(**fields)


@cache
def _lower_triangle(size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.tril_indices(size)


def _matched_filter(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The real (2K, 2N) noise-weighted matched filter, and the (2K, 2K) Gram matrix."""
    matched = real_form(2 * model.noise.weighted(model.channel.T).T)
    return matched, matched @ real_form(model.channel).T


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

    @property
    def variance(self) -> np.ndarray:
        """Of each user's complex estimates."""
        return 2 / self.precision[0, ::2]

    def __call__(self, received: np.ndarray) -> Evidence:
        samples = parts(received)
        with np.errstate(invalid="ignore", over="ignore"):
            return self.evidence(samples @ self.weights.astype(samples.dtype, copy=False))

    def evidence(self, weighted: np.ndarray) -> Evidence:
        return Evidence(finite(weighted - self.shift, "received"), self.precision)


class _Propagation:
    """Runs the kernel block by block, so that its working arrays stay in cache."""

    block: int
    freedom: float
    real: type[np.floating] = np.float64  # in which the systems are solved
    least_share = _LEAST_SHARE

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
            sites[0][size:] = _PRIOR_PRECISION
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


class GaussianEP(_Propagation):
    """EP between the linear model and the alphabets."""

    block = 1024

    def __init__(self, model: Model, rounds: int) -> None:
        super().__init__(model, rounds)
        self.freedom = max(len(model.channel) - len(self.points), 0)
        self.matched, self.square_gram = _matched_filter(model)
        self.shift = (self.matched @ parts(model.offset))[:, None]
        self.gram = self.square_gram[_lower_triangle(self.axes)][:, None]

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
            matched[:, : len(received)] = self.matched @ parts(received).T - self.shift
        finite(matched, "received")
        if gains is not None:
            if self.freedom:
                misfit[:] = self._unexplained(received, matched[:, : len(received)]) / self.freedom
            gram = gram.repeat(len(out.z), axis=1)
            _kernels.common.apply_gains(gains, 1, gram, matched)
        self._propagate(gram, matched, self.rounds - 1, sites, out)

    def _unexplained(self, received: np.ndarray, matched: np.ndarray) -> np.ndarray:
        """Each row's whitened energy outside the span of the users' channels."""
        system = self.square_gram + _LOOSE_PRECISION * np.eye(self.axes)
        explained = np.einsum("it,it->t", matched, np.linalg.inv(system) @ matched) / 2
        return self.model.noise.energies(received - self.model.offset) - explained


class QuantizedEP(_Propagation):
    """EP among the converters' cells, the linear model and the alphabets.

    Every channel use weights the antennas differently, so each has its own Gram matrix. Those are
    built as matrix products. Half the sum of an antenna's two weights gives the Hermitian part,
    and half their difference the symmetric part, which halves the work. They are in single
    precision, as is nearly all else behind 1 bit, where no evidence is sharp. Interferers are
    solved for as further streams.
    """

    block = 128

    def __init__(self, model: Model, rounds: int, cells: Cells) -> None:
        super().__init__(model, rounds)
        self.cells, self.offset = cells, parts(model.offset)
        self.real = np.float32 if cells.signs_only else np.float64
        is_square = constellation_of(model.alphabets.points.shape[1]).is_square
        self.damping = 0 if is_square else _PSK_DAMPING
        self.least_share = _LEAST_SHARE if is_square else _PSK_LEAST_SHARE
        self.per_sigma = np.sqrt(2 / model.noise_var).repeat(2)
        streams = model.channel
        if model.interference is not None:
            streams = np.hstack([streams, model.interference.T])
        self.mixing = _by_part((real_form(streams) * self.per_sigma).astype(np.float32))
        self.axes = len(self.mixing)
        self.freedom = len(streams) * _INFORMATIVE_SHARE
        rows, columns, self.expand, self.collect = _pairing(self.axes)
        real, imag = np.split(self.mixing[rows] * self.mixing[columns], 2, axis=1)
        self.products = np.stack([real + imag, real - imag])

    def _run(
        self,
        received: np.ndarray,
        gains: np.ndarray | None,
        sites: Sites,
        out: Evidence,
        misfit: np.ndarray,
    ) -> None:
        kernels, uses, signs_only = _kernels.common, len(out.z), self.cells.signs_only
        low, high, mean, halves, precision, shift = aligned_zeros((6, uses, len(self.offset)), "f")
        edges = self.cells.edges(finite(received, "received"), self.offset, self.per_sigma)
        for target, edge in zip((low, high), edges, strict=True):
            _by_part(edge, out=target[: len(edge)])
        powers = np.ones((1, self.axes), "f")
        if gains is not None:
            powers = (gains[::2] ** 2 + gains[1::2] ** 2).repeat(2, axis=0).T.astype("f")
        by_half = halves.reshape(uses, 2, -1).swapaxes(0, 1)  # the sums, and the differences
        by_half[0] = powers @ self.mixing[:, : by_half.shape[2]] ** 2 / _PRIOR_PRECISION
        joint = [np.empty((size, uses), self.real) for size in (self.axes, self.expand.shape[0])]
        for number in range(self.rounds):
            if number:
                if gains is not None:
                    kernels.apply_gains(gains, -1, joint[1], joint[0])
                streams, covariance = (each.astype("f", copy=False) for each in joint)
                np.matmul(streams.T, self.mixing, out=mean)
                paired = (self.collect @ covariance).reshape(2, -1, uses)
                np.matmul(paired.swapaxes(1, 2), self.products, out=by_half)
            step = 1 - self.damping if number else 1
            kernels.update_cell_sites(low, high, mean, halves, precision, shift, step, signs_only)
            gram = self.expand @ (self.products @ by_half.swapaxes(1, 2)).reshape(-1, uses)
            gram, matched = (a.astype(self.real, copy=False) for a in (gram, self.mixing @ shift.T))
            if gains is not None:
                kernels.apply_gains(gains, 1, gram, matched)
            updates = 2 if number else 0  # the first cell sites are too rough to decide on
            self._propagate(gram, matched, updates, sites, out, *joint * (number < self.rounds - 1))
        if signs_only:  # where few inputs lie near an edge, rounding hides what they say
            gram, matched, *wide = (each.astype(float) for each in (gram, matched, *sites))
            self._propagate(gram, matched, 0, (wide[0], wide[1]), out)
        if gains is not None:
            scores = (shift - precision * mean)[: len(received)]
            misfit[:] = np.vecdot(scores, scores) / (precision[: len(received)].sum(axis=1) + 1)


def _by_part(rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """From interleaved parts to all real ones, and then all imaginary ones."""
    return np.concatenate([rows[:, ::2], rows[:, 1::2]], axis=1, out=out)


@cache
def _pairing(size: int) -> tuple[np.ndarray, np.ndarray, Any, Any]:
    """A real form's entry has a partner, with both parts swapped; their sum and difference suffice.

    Gives the row and column of one entry of each pair. Then two sparse matrices: from a Gram
    matrix's Hermitian and symmetric parts to its packed entries, and from a covariance's back.
    """
    rows, columns = _lower_triangle(size)
    place = np.empty((size, size), int)
    place[rows, columns] = place[columns, rows] = np.arange(len(rows))
    partner = place[rows ^ 1, columns ^ 1]
    own = np.flatnonzero(np.arange(len(rows)) <= partner)
    rows, columns, partner = rows[own], columns[own], partner[own]
    sign, share = np.where((rows + columns) % 2, -1, 1), np.where(own == partner, 0.5, 1)
    pairs = np.arange(2 * len(own)).reshape(2, -1)
    values = np.concatenate([share, sign * share, share, -sign * share], dtype="f")
    where = np.tile(np.append(own, partner), 2), pairs.repeat(2, axis=0).ravel()
    expand = scipy.sparse.csr_array((values, where))
    halved = np.tile(np.where(rows == columns, 0.5, 1), 2).astype("f")
    return rows, columns, expand, scipy.sparse.csr_array(expand.T * halved[:, None])


Detector = LinearDetector | GaussianEP | QuantizedEP


def error_variance(model: Model, detector: Detector) -> np.ndarray:
    """Each user's expected squared error. EP has no formula for it, so the model is sampled."""
    spread = model.alphabets.spread.mean(axis=1)
    if isinstance(detector, LinearDetector):
        return detector.variance + spread
    rng, antennas = np.random.default_rng(0), len(model.channel)
    sent = rng.choice(model.alphabets.points, _SAMPLED_ROWS, axis=1).T
    sent = rng.permuted(sent, axis=0)
    noise = rng.normal(0, 0.5**0.5, (_SAMPLED_ROWS, 2 * (antennas + model.noise.rank))).view(
        complex
    )
    received = (
        sent @ model.channel.T + model.offset + noise[:, :antennas] * np.sqrt(model.noise_var)
    )
    if model.interference is not None:
        received += noise[:, antennas:] @ model.interference
    if isinstance(detector, QuantizedEP):
        received = detector.cells.levels(received)
    return np.mean(np.abs(joined(detector(received).z) - sent) ** 2, axis=0) + spread


def needs_propagation(model: Model, linear: LinearDetector, coarse: bool) -> bool:
    """Whether LMMSE both makes errors and leaves something for EP to gain.

    `model` treats the converters as noise, and `linear` is its detector.
    """
    margin = model.alphabets.gaps().min(axis=1) / 2 * np.sqrt(linear.precision[0, ::2])
    if margin.min() > (_SAFE_COARSE_MARGIN if coarse else _SAFE_MARGIN):
        return False
    enhancement_db = 10 * np.log10(linear.enhancement)
    return coarse or enhancement_db.mean() > _MEAN_LOSS_DB or enhancement_db.max() > _WORST_LOSS_DB
