"""Learning the uplink's model from pilots, and then from soft decisions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ....inference.cells import Cells, linearize
from ....inference.detectors import Model
from ....inference.evidence import Alphabets
from ....inference.gain_curves import GainCurves
from ....inference.noise import (
    INTERFERERS,
    Noise,
    before_converters,
    noise_in,
    without_channel_errors,
)
from ....inference.pooling import pooled
from ....state import ANTENNAS, LIVE_ANTENNAS, USERS, Array, Fields, Maybe, Sizes, saved
from .beamspace import sparsified
from .regression import NO_OFFSET, REGRESSORS, Regression, Statistics, with_constant

_MOST_STEPS = 30
_QUANTIZED_STEPS = 14
_LEAST_OFFSET_SHARE = 0.1  # of a constant's energy that must lie outside the span of the pilots
_UNMEASURED_NOISE = 0.03  # of an antenna's power: a cautious guess, where no pilot is spare
_LEAST_NOISE = 0.1  # of the rounding error that such pilots leave: less cannot be measured
_SAME_DIRECTION = 0.95  # the squared cosine past which two rows of pilots count as one


@saved(
    live=Array(bool, ANTENNAS),
    known_offset=Array(complex, ANTENNAS),
    statistics=Statistics,
    curves=GainCurves,
    ridge=Array(float, USERS + 1),
    noise_var=Array(float, LIVE_ANTENNAS),
    sample_var=Array(float, LIVE_ANTENNAS),
    cells=Maybe(Cells),
    interference=Maybe(Array(complex, INTERFERERS, LIVE_ANTENNAS)),
)
@dataclass(frozen=True)
class Estimate:
    """What has been learned. All but `live` and `known_offset` cover the live antennas only."""

    live: np.ndarray  # (N,) bool
    known_offset: np.ndarray  # (N,), taken from the samples before the regression
    statistics: Statistics
    curves: GainCurves
    ridge: np.ndarray
    noise_var: np.ndarray  # before the converters, if `cells` is given
    sample_var: np.ndarray  # of the samples in `statistics`
    cells: Cells | None = None
    interference: np.ndarray | None = None  # as in `Noise`; it adds to both variances

    @property
    def spare_rows(self) -> int:
        """The rows beyond those that the channel and the offsets use up."""
        return int(self.statistics.rows - len(self.curves.reference) - self.knows_offsets)

    @property
    def knows_offsets(self) -> bool:
        return bool(self.ridge[-1] != NO_OFFSET)

    def regression(self) -> Regression:
        return Regression(self.statistics, self.curves, self.ridge)

    def samples(self, received: np.ndarray) -> np.ndarray:
        return (received - self.known_offset).compress(self.live, axis=1)

    def edges(self, received: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.cells is not None
        low, high = self.cells.edges(received.compress(self.live, axis=1))
        offset = self.known_offset[self.live].view(float)
        return low - offset, high - offset

    def model(self, *, sparse: bool = False) -> Model:
        """For detection: the taps' uncertainty counts as noise."""
        regression = self.regression()
        alphabets, rms = self.curves.alphabets(self.curves.point_features())
        channel, offset = regression.taps[:-1], regression.taps[-1]
        variances = regression.covariance.diagonal().real
        channel_var = variances[:-1]
        if sparse and self.interference is None:  # else the errors are not white
            sigma, ratio = np.sqrt(self.noise_var), np.mean(self.sample_var / self.noise_var)
            channel, channel_var = sparsified(
                channel / sigma, channel_var * ratio, regression.determined[:-1], self.live
            )
            channel, channel_var = channel * sigma, channel_var / ratio
        error = channel_var @ rms**2 + variances[-1]
        noise = Noise(
            self.noise_var + error * self.sample_var,
            None if self.interference is None else self.interference * np.sqrt(1 + error),
        )
        return self.on_all_antennas(channel * rms[:, None], offset, noise, alphabets)

    def on_all_antennas(
        self, channel: np.ndarray, offset: np.ndarray, noise: Noise, alphabets: Alphabets
    ) -> Model:
        """A model from the live antennas' (K, N) channel and so on. Dead ones hear nothing."""
        noise_var, interference = noise
        if len(offset) < len(self.live):
            place = np.cumsum(self.live) - 1
            channel, offset = channel[:, place] * self.live, offset[place] * self.live
            noise_var = noise_var[place]
            if interference is not None:
                interference = interference[:, place] * self.live
        return Model(channel.T, self.known_offset + offset, noise_var, alphabets, interference)

    def improved(self, statistics: Statistics) -> "Estimate":
        """One step towards the best curves, priors and white noise for `statistics`."""
        regression = Regression(statistics, self.curves, self.ridge)
        noise_var, sample_var, curves = self.noise_var, self.sample_var, self.curves
        spare = statistics.rows - len(curves.reference)
        if spare < 1:
            return replace(self, statistics=statistics)
        if self.cells is None and self.interference is None:
            log_error = max(regression.spare_rows, 1) ** -0.5
            noise_var = sample_var = pooled(regression.residual_var(), log_error)
        if spare > 1:  # or any curves would fit
            curves = regression.better_curves(Noise(sample_var, self.interference))
        return replace(
            self,
            statistics=statistics,
            curves=curves,
            ridge=regression.better_ridge(sample_var),
            noise_var=noise_var,
            sample_var=sample_var,
        )

    def settled(self) -> "Estimate":
        """Improved until the noise stops changing."""
        estimate = self
        for _ in range(_MOST_STEPS):
            before, estimate = estimate, estimate.improved(self.statistics)
            if abs(np.mean(estimate.noise_var / before.noise_var) - 1) < 0.01:
                break
        return estimate

    def with_noise(self, noise: Noise) -> "Estimate":
        """Behind converters, the samples' variance stays at least what it was."""
        sample_var = (
            noise.variance if self.cells is None else np.maximum(noise.variance, self.sample_var)
        )
        return replace(
            self, noise_var=noise.variance, sample_var=sample_var, interference=noise.interference
        )

    def with_likeliest_curves(self) -> "Estimate":
        return replace(self, curves=self.curves.with_likeliest_prior())

    def with_noise_from(
        self,
        misfit: np.ndarray,
        misfit_error: np.ndarray,
        prediction_var: np.ndarray | float = 0.0,
        share: float = 1,
    ) -> "Estimate":
        """Move the noise before the converters to where their outputs fit the predictions.

        `misfit` and its error are those of a `Linearized`, measured on this `share` of all rows.
        """
        wanted = (self.noise_var + prediction_var) * misfit**share - prediction_var
        wanted = np.clip(wanted, self.noise_var / 3, self.noise_var * 3)
        return replace(self, noise_var=pooled(wanted, share * misfit_error))

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        sizes.agree(LIVE_ANTENNAS, fields["live"].sum(), "the list of live antennas")
        sizes.agree(REGRESSORS, fields["curves"].weights.size + 1, "the gain curves")
        return cls(**fields)


def learn_linear(
    curves: GainCurves, received: np.ndarray, pilots: np.ndarray, bias: np.ndarray, live: np.ndarray
) -> tuple[Estimate, np.ndarray]:
    """Learn from pilots, taking the converters' distortion as noise. Also gives the residual."""
    ridge = 1e-4 * np.append(np.mean(np.abs(pilots) ** 2, axis=0), 1)
    if not shows_offsets(pilots):
        ridge[-1] = NO_OFFSET
    features, samples = curves.features(pilots), (received - bias).compress(live, axis=1)
    statistics = Statistics.of(features, samples)
    guess = _UNMEASURED_NOISE * np.maximum(statistics.energy / len(pilots), 1e-300)
    estimate = Estimate(live, bias, statistics, curves, ridge, guess, guess).settled()

    def left(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        sent = np.einsum("tkb,kb->tk", features, estimate.curves.weights)
        return samples - with_constant(sent) @ estimate.regression().taps, sent

    (residual, sent), spare = left(estimate), estimate.spare_rows
    if spare < 2 or not (noise := noise_in(residual, spare)).rank:
        return estimate, residual
    estimate = estimate.with_noise(noise).improved(statistics).improved(statistics)
    residual, sent = left(estimate)
    rows, used = without_channel_errors(residual, sent, 2)
    return estimate.with_noise(noise_in(rows, min(spare, len(rows) - used), noise)), residual


def shows_offsets(pilots: np.ndarray) -> bool:
    """Whether pilots can tell a DC offset from a channel. A constant column, say, cannot."""
    ones = np.ones(len(pilots))
    if len(pilots) < pilots.shape[1] + 3:
        return False
    residual = ones - pilots @ np.linalg.lstsq(pilots, ones)[0]
    return bool(np.mean(np.abs(residual) ** 2) > _LEAST_OFFSET_SHARE)


def distinct_rows(pilots: np.ndarray) -> float:
    """How many rows differ by more than a common gain. Periodic pilots have few."""
    unit = pilots / (np.linalg.norm(pilots, axis=1, keepdims=True) + 1e-300)
    probes = unit[:: -(-len(unit) // 64)]
    alike = np.sum(np.abs(probes @ unit.conj().T) ** 2 > _SAME_DIRECTION, axis=1)
    return float(len(pilots) * np.mean(1 / np.maximum(alike, 1)))


def learn_quantized(
    start: Estimate, cells: Cells, received: np.ndarray, pilots: np.ndarray
) -> Estimate:
    """Learn from pilots with the converters' exact likelihood, from a linear estimate.

    This is expectation propagation with one site variance for each antenna, which turns each
    step into the linear problem on stand-in samples.
    """
    total = Noise(start.noise_var, start.interference).total
    live = cells.at(start.live)
    estimate = replace(start, cells=live, noise_var=total, sample_var=total, interference=None)
    # Without noise to dither them, rows that repeat are rounded alike, and any noise level fits.
    rows, users = pilots.shape
    least = live.step[::2] ** 2 / 6 * users * rows / distinct_rows(pilots) ** 2
    least_noise = _LEAST_NOISE * np.minimum(least, live.step[::2] ** 2 / 6)
    estimate = replace(
        estimate, noise_var=np.maximum(total, least_noise), sample_var=np.maximum(total, least)
    )
    edges, samples = estimate.edges(received), estimate.samples(received)
    features = estimate.curves.features(pilots)
    statistics = estimate.statistics
    adjoint = np.vstack([features.reshape(len(pilots), -1).conj().T, np.ones(len(pilots))])
    strength = np.linalg.norm(estimate.regression().taps[:-1], axis=0)
    for _ in range(_QUANTIZED_STEPS):
        regression = estimate.regression()
        sent = with_constant(np.einsum("tkb,kb->tk", features, estimate.curves.weights))
        leverage = np.sum((sent @ regression.covariance) * sent.conj(), axis=1).real.clip(0, 0.8)
        # Each row is predicted from the others, or a converter could always be fitted exactly.
        predicted = (sent @ regression.taps - leverage[:, None] * samples) / (1 - leverage[:, None])
        prediction_var = np.mean(leverage / (1 - leverage)) * estimate.sample_var
        seen = linearize(edges, predicted, estimate.noise_var + prediction_var)
        samples = seen.samples
        excess = seen.variance / (estimate.noise_var + prediction_var)
        sample_var = np.maximum(seen.variance - prediction_var, estimate.noise_var)
        sample_var = np.maximum(sample_var, least)
        estimate = estimate.with_noise_from(seen.misfit, seen.misfit_error, prediction_var)
        estimate = replace(
            estimate, sample_var=sample_var, noise_var=np.maximum(estimate.noise_var, least_noise)
        )
        estimate = estimate.improved(statistics._replace(cross=adjoint @ samples))
        if cells.top < 1:
            # A sign shows only the ratio of signal to noise. Holding the signal to the converter's
            # range puts all of that ratio in the noise, which the antennas estimate together.
            scale = strength / np.linalg.norm(estimate.regression().taps[:-1], axis=0)
            samples = samples * scale
            estimate = replace(
                estimate,
                statistics=estimate.statistics._replace(cross=estimate.statistics.cross * scale),
                noise_var=pooled(estimate.noise_var * scale**2, 2 * seen.misfit_error),
                sample_var=estimate.sample_var * scale**2,
            )
    if start.interference is None:
        return estimate
    found = noise_in(
        samples - sent @ estimate.regression().taps, max(estimate.spare_rows, 1), None, excess
    )
    if found.interference is None:
        return estimate
    noise_var, interference = before_converters(found, excess)
    sample_var = np.maximum(found.variance, least)
    return replace(estimate, noise_var=noise_var, sample_var=sample_var, interference=interference)
