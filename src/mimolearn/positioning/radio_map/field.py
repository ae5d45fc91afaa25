"""Gaussian processes from position to each antenna's RSS, and to its chance of being heard."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..._checks import Doubles
from ...state import saved
from .places import Places
from .trend import fit_trend

LENGTHS_GAPS = (1.5, 3, 6, 12, 24, 96)
NUGGETS = np.geomspace(1e-4, 30, 23)
PATCHES = 20
PATCH_PLACES = 100
TREND_PLACES = 12  # an antenna heard at fewer places gets no trend
# Measured: 0.19 to 0.57 on Wi-Fi surveys, and under 0.08 where silent receivers were off.
CENSORING_CORRELATION = 0.13
LEAST_CHANCE = 0.04  # of a stray reading, or of a receiver that is off
PRIOR_READINGS = 20  # how firmly a variance is drawn towards the shared one
STRENGTH_BANDS = 8
NEGLIGIBLE_VAR = 0.01  # dB^2: not worth the costliest step, which could only lower it
ROWS_AT_ONCE = 256


@saved(length_m=float, signal_var=float, nugget=float)
@dataclass(frozen=True)
class Smoothness:
    """signal_var * (Matérn-3/2 of length `length_m` + `nugget` * white noise)."""

    length_m: float
    signal_var: float
    nugget: float


def matern(a: Doubles, b: Doubles, length: float) -> Doubles:
    scaled = cdist(a, b)
    scaled *= -np.sqrt(3) / length
    values = np.exp(scaled)
    values *= np.subtract(1, scaled, out=scaled)
    return values


def silence_means_weak(floors: Sequence[Places]) -> bool:
    """Whether readings are weaker where an antenna often goes unheard at the places nearby."""
    products = np.zeros((2, 2))
    for places in floors:
        nearest = np.arange(1, min(len(places.rss), 7) + 1)
        neighbours = KDTree(places.positions).query(places.positions, nearest)[1]
        heard = ~np.isnan(places.rss)
        pair = np.stack([places.heard_share[neighbours].mean(axis=1), places.rss])
        pair = np.where(heard, pair, 0)
        pair -= pair.sum(axis=1, keepdims=True) / np.maximum(heard.sum(axis=0), 1)
        products += pair[:, heard] @ pair[:, heard].T
    least = CENSORING_CORRELATION * np.sqrt(products[0, 0] * products[1, 1])
    return bool(products[0, 0] > 1e-9 and products[0, 1] > least)


class PriorMean:
    """The GPs' mean: a constant for each antenna or, with `sloped`, a `Trend`.

    `weak` is a weak reading's level, and `lowest` the noise floor that no reading is under.
    """

    def __init__(
        self, places: Places, *, sloped: bool, censored: bool, weak: float, lowest: float
    ) -> None:
        heard = ~np.isnan(places.rss)
        self.lowest = lowest
        totals = np.where(heard, places.rss, weak if censored else 0).sum(axis=0)
        counts = len(heard) if censored else heard.sum(axis=0)
        self.constants = np.where(heard.any(axis=0), totals / np.maximum(counts, 1), weak)
        exact = places.rss > lowest + 1e-6
        self.sloped = sloped & (exact.sum(axis=0) >= TREND_PLACES + places.positions.shape[1])
        self.trend = None
        if self.sloped.any():
            rss = np.where(heard, places.rss, weak if censored else np.nan)[:, self.sloped]
            self.trend = fit_trend(places.positions, rss, ~exact[:, self.sloped], places.gap)

    def __call__(self, positions: Doubles) -> Doubles:
        means = np.tile(self.constants, (len(positions), 1))
        if self.trend is not None:
            means[:, self.sloped] = np.maximum(self.trend(positions), self.lowest)
        return means


def tune(floors: Sequence[Places], residuals: Sequence[Doubles]) -> tuple[Smoothness, float]:
    """The smoothness of greatest marginal likelihood, and its cost in nats a reading.

    The likelihood is that of a few patches, each one antenna's residuals at nearby places.
    """
    known = np.vstack(
        [
            np.insert(np.argwhere(~np.isnan(values)), 0, level, axis=1)
            for level, values in enumerate(residuals)
        ]
    )
    patches = []
    known = np.random.default_rng(0).permutation(known)
    known = known[np.argsort(known[:, 2], kind="stable")]  # so that even steps vary the antenna
    for level, place, antenna in known[np.linspace(0, len(known) - 1, PATCHES).astype(int)]:
        heard = ~np.isnan(residuals[level][:, antenna])
        positions = floors[level].positions
        distances = np.linalg.norm(positions[heard] - positions[place], axis=1)
        ranks = np.round(distances / (distances.max() or 1), 6)  # ties must not hang on rounding
        rows = np.flatnonzero(heard)[np.argsort(ranks, kind="stable")[:PATCH_PLACES]]
        patches.append((positions[rows], residuals[level][rows, antenna]))
    gap = max(floors, key=lambda places: len(places.rss)).gap or 1.0
    options = []
    for length in gap * np.array(LENGTHS_GAPS):
        spectra, squares = [], []
        for positions, values in patches:
            spectrum, basis = np.linalg.eigh(matern(positions, positions, length))
            spectra.append(spectrum)
            squares.append((values @ basis) ** 2)
        variances = np.concatenate(spectra) + NUGGETS[:, None]
        signal_vars = (np.concatenate(squares) / variances).mean(axis=1) + 1e-9
        costs = (np.log(signal_vars) + np.log(variances).mean(axis=1)) / 2
        best = costs.argmin()
        found = Smoothness(float(length), float(signal_vars[best]), float(NUGGETS[best]))
        options.append((found, float(costs[best])))
    return min(options, key=lambda option: option[1])


class Field:
    """One floor's map. Each antenna's GP is conditioned on the places that hear it."""

    def __init__(
        self, places: Places, prior: PriorMean, smoothness: Smoothness, censored: bool
    ) -> None:
        self.places, self.prior, self.smoothness = places, prior, smoothness
        self.censored = censored
        gram = matern(places.positions, places.positions, smoothness.length_m)
        covariance = gram + smoothness.nugget * np.eye(len(gram))
        self.whitener = _whitener(covariance)
        residuals = places.rss - prior(places.positions)
        heard = ~np.isnan(residuals)
        self.weights = np.zeros(residuals.shape)
        precisions = np.ones(residuals.shape)  # of each reading, given the antenna's others
        patterns, groups = np.unique(heard.T, axis=0, return_inverse=True)
        for number, rows in enumerate(patterns):
            if rows.any():
                whitener = _whitener(covariance[np.ix_(rows, rows)])
                part = np.ix_(rows, groups.ravel() == number)
                self.weights[part] = whitener.T @ (whitener @ residuals[part])
                precisions[part] = (whitener**2).sum(axis=0)[:, None]
        self._learn_variances(self.weights**2 / precisions, places.rss - self.weights / precisions)
        self.typical_var = float(
            self.signal_vars.mean() * np.median(1 / (self.whitener**2).sum(axis=0))
            + places.scan_var
        )
        self.base_chance = places.heard_share.mean(axis=0)
        self.chance_weights = np.zeros(residuals.shape)
        if censored:
            self.chance_weights = _smooth(gram, places.heard_share - self.base_chance)

    def __call__(self, positions: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """A scan's mean and variance if heard, and its chance of being heard: each (n, M).

        The variance is that of a GP on all places, whether or not they hear the antenna.
        """
        means = self.prior(positions)
        chances = np.full(means.shape, 0.5)
        unexplained = np.ones(len(positions))
        for start in range(0, len(positions), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            cross = matern(positions[rows], self.places.positions, self.smoothness.length_m)
            means[rows] += cross @ self.weights
            if self.censored:
                chances[rows] = self.base_chance + cross @ self.chance_weights
            if self.signal_vars.max() > NEGLIGIBLE_VAR:
                whitened = linalg.blas.dtrmm(1.0, self.whitener, cross.T, lower=1, overwrite_b=1)
                unexplained[rows] = 1 - np.einsum("ij,ij->j", whitened, whitened)
        shares = np.maximum(unexplained, 0) + self.smoothness.nugget
        factors = np.interp(means - self.prior.constants, self.strengths, self.factors)
        variances = shares[:, None] * self.signal_vars * factors + self.places.scan_var
        return means, variances, np.clip(chances, LEAST_CHANCE, 1 - LEAST_CHANCE)

    def _learn_variances(self, scaled_errors: Doubles, expected: Doubles) -> None:
        """The signal variance, as one value an antenna times a factor that follows the strength.

        `expected` holds leave-one-out means, and `scaled_errors` their squared errors over the
        variances at unit signal variance.
        """
        heard = ~np.isnan(expected)
        totals = scaled_errors.sum(axis=0) + PRIOR_READINGS * self.smoothness.signal_var
        self.signal_vars = totals / (heard.sum(axis=0) + PRIOR_READINGS)
        strengths = (expected - self.prior.constants)[heard]
        ratios = (scaled_errors / self.signal_vars)[heard]
        bands = np.array_split(np.argsort(strengths), min(STRENGTH_BANDS, len(strengths)))
        self.strengths = np.array([strengths[band].mean() for band in bands])
        self.factors = np.array(
            [(ratios[band].sum() + PRIOR_READINGS) / (len(band) + PRIOR_READINGS) for band in bands]
        )


def _whitener(covariance: Doubles) -> Doubles:
    """The inverse of the lower Cholesky factor."""
    return linalg.lapack.dtrtri(linalg.cholesky(covariance, lower=True), lower=1)[0]


def _smooth(gram: Doubles, values: Doubles) -> Doubles:
    """GP weights for `values`, at the nugget of least leave-one-out error."""
    options = []
    for nugget in (0.03, 0.3, 3):
        whitener = _whitener(gram + nugget * np.eye(len(gram)))
        weights = whitener.T @ (whitener @ values)
        options.append((weights, ((weights.T / (whitener**2).sum(axis=0)) ** 2).sum()))
    return min(options, key=lambda option: option[1])[0]
