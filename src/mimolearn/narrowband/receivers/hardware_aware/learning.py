"""Learning the uplink's model from pilots, and then from soft decisions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ....inference.cells import Cells
from ....inference.evidence import Alphabets
from ....inference.gain_curves import GainCurves
from ....inference.model import Model
from ....inference.noise import (
    INTERFERERS,
    Noise,
    noise_in,
    without_channel_errors,
)
from ....inference.pooling import pooled
from ....state import ANTENNAS, LIVE_ANTENNAS, USERS, Array, Fields, Maybe, Sizes, saved
from .beamspace import sparsified
from .regression import MOST_RIDGE, NO_OFFSET, REGRESSORS, Regression, Statistics, with_constant

_MOST_STEPS = 30
_LEAST_OFFSET_SHARE = 0.1  # of a constant's energy that must lie outside the span of the pilots
_LEAST_NOISE = 1e-9  # of an antenna's power, which keeps the algebra well conditioned
_UNMEASURED_NOISE = 0.03  # of an antenna's power: a cautious guess, where no pilot is spare


@saved(
    live=Array(bool, ANTENNAS),
    known_offset=Array(complex, ANTENNAS),
    statistics=Statistics,
    curves=GainCurves,
    ridge=Array(float, USERS + 1, least=0),
    noise_var=Array(float, LIVE_ANTENNAS, above=0),
    sample_var=Array(float, LIVE_ANTENNAS, least=0),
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
        return self._regression

    @cached_property
    def _regression(self) -> Regression:
        return Regression(self.statistics, self.curves, self.ridge)

    def samples(self, received: np.ndarray) -> np.ndarray:
        samples = received - self.known_offset if self.known_offset.any() else received
        return samples if self.live.all() else samples.compress(self.live, axis=1)

    def edges(self, received: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.cells is not None
        samples = received.compress(self.live, axis=1).astype(complex, copy=False)
        return self.cells.edges(samples, self.known_offset[self.live].view(float))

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
        # Behind converters the noise is a cautious guess, which must not erase a weak user.
        most_ridge = MOST_RIDGE if self.cells is None else 1
        return replace(
            self,
            statistics=statistics,
            curves=curves,
            ridge=regression.better_ridge(sample_var, most_ridge),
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
        least = _LEAST_NOISE * self.statistics.energy / self.statistics.rows
        noise = noise._replace(variance=np.maximum(noise.variance, least))
        sample_var = (
            noise.variance if self.cells is None else np.maximum(noise.variance, self.sample_var)
        )
        return replace(
            self, noise_var=noise.variance, sample_var=sample_var, interference=noise.interference
        )

    def with_likeliest_curves(self) -> "Estimate":
        curves = self.curves.with_likeliest_prior().with_likeliest_image()
        return self if curves is self.curves else replace(self, curves=curves)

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
        (users, terms), statistics = fields["curves"].weights.shape, fields["statistics"]
        if len(statistics.gram) == users * (terms - 1) + 1:  # format 1 has no sums for the images
            places = (terms - 1) * np.arange(1, users + 1)
            gram = np.insert(np.insert(statistics.gram, places, 0, axis=0), places, 0, axis=1)
            cross = np.insert(statistics.cross, places, 0, axis=0)
            fields["statistics"] = statistics._replace(gram=gram, cross=cross)
        else:
            sizes.agree(REGRESSORS, users * terms + 1, "the gain curves")
        return cls(**fields)


def learn_linear(
    curves: GainCurves,
    received: np.ndarray,
    features: np.ndarray,
    bias: np.ndarray,
    live: np.ndarray,
    still: bool,
) -> tuple[Estimate, np.ndarray]:
    """Learn from pilots' `features`, taking the converters' distortion as noise; and the residual.

    Unless the channel is known to be `still`, what looks like its motion is not taken for noise.
    """
    pilots, samples = features[..., 0], (received - bias).compress(live, axis=1)
    ridge = 1e-4 * np.append(np.mean(np.abs(pilots) ** 2, axis=0), 1)
    if not shows_offsets(pilots):
        ridge[-1] = NO_OFFSET
    statistics = Statistics.of(features, samples)
    guess = _UNMEASURED_NOISE * np.maximum(statistics.energy / len(pilots), 1e-300)
    estimate = Estimate(live, bias, statistics, curves, ridge, guess, guess).settled()

    def left(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        sent = np.einsum("tkb,kb->tk", features, estimate.curves.weights)
        return samples - with_constant(sent) @ estimate.regression().taps, sent

    (residual, sent), spare = left(estimate), estimate.spare_rows
    exact = np.vdot(residual, residual).real < _LEAST_NOISE * statistics.energy.sum()
    if exact and spare:
        return estimate.with_noise(Noise(estimate.noise_var)), residual
    if spare < 2 or not (noise := noise_in(residual, spare)).rank:
        return estimate, residual
    estimate = estimate.with_noise(noise).improved(statistics).improved(statistics)
    residual, sent = left(estimate)
    rows, used = without_channel_errors(residual, sent, 0 if still else 2)
    return estimate.with_noise(noise_in(rows, min(spare, len(rows) - used), noise)), residual


def shows_offsets(pilots: np.ndarray) -> bool:
    """Whether pilots can tell a DC offset from a channel. A constant column, say, cannot."""
    ones = np.ones(len(pilots))
    if len(pilots) < pilots.shape[1] + 3:
        return False
    residual = ones - pilots @ np.linalg.lstsq(pilots, ones)[0]
    return bool(np.mean(np.abs(residual) ** 2) > _LEAST_OFFSET_SHARE)
