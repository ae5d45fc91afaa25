"""Learning the uplink's model from pilots, and then from soft decisions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...._checks import joined
from ....inference.cells import Cells, Linearized, linearize
from ....inference.detectors import Detector, Model
from ....inference.evidence import Alphabets
from ....inference.gain_curves import GainCurves
from ....inference.pooling import pooled
from ....state import ANTENNAS, LIVE_ANTENNAS, USERS, Array, Fields, Maybe, Sizes, saved
from .beamspace import sparsified
from .regression import NO_OFFSET, REGRESSORS, Regression, Statistics, with_constant

_MOST_STEPS = 30
_QUANTIZED_STEPS = 14


@saved(
    live=Array(bool, ANTENNAS),
    known_offset=Array(complex, ANTENNAS),
    statistics=Statistics,
    curves=GainCurves,
    ridge=Array(float, USERS + 1),
    noise_var=Array(float, LIVE_ANTENNAS),
    sample_var=Array(float, LIVE_ANTENNAS),
    cells=Maybe(Cells),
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
        if sparse:
            sigma, ratio = np.sqrt(self.noise_var), np.mean(self.sample_var / self.noise_var)
            channel, channel_var = sparsified(
                channel / sigma, channel_var * ratio, regression.determined[:-1], self.live
            )
            channel, channel_var = channel * sigma, channel_var / ratio
        noise_var = self.noise_var + (channel_var @ rms**2 + variances[-1]) * self.sample_var
        return self.on_all_antennas(channel * rms[:, None], offset, noise_var, alphabets)

    def on_all_antennas(
        self, channel: np.ndarray, offset: np.ndarray, noise_var: np.ndarray, alphabets: Alphabets
    ) -> Model:
        """A model from the live antennas' (K, N) channel and so on. Dead ones hear nothing."""
        if len(offset) < len(self.live):
            place = np.cumsum(self.live) - 1
            channel, offset = channel[:, place] * self.live, offset[place] * self.live
            noise_var = noise_var[place]
        return Model(channel.T, self.known_offset + offset, noise_var, alphabets)

    def improved(self, statistics: Statistics) -> "Estimate":
        """One step towards the best curves, priors and (without `cells`) noise for `statistics`."""
        regression = Regression(statistics, self.curves, self.ridge)
        noise_var, sample_var = self.noise_var, self.sample_var
        spare = statistics.rows - len(self.curves.reference)
        if self.cells is None:
            log_error = max(regression.spare_rows, 1) ** -0.5
            noise_var = sample_var = pooled(regression.residual_var(), log_error)
        return replace(
            self,
            statistics=statistics,
            # With no row to spare, any curves would fit.
            curves=regression.better_curves(sample_var) if spare > 1 else self.curves,
            ridge=regression.better_ridge(sample_var),
            noise_var=noise_var,
            sample_var=sample_var,
        )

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
    order: int, received: np.ndarray, pilots: np.ndarray, bias: np.ndarray
) -> Estimate:
    """Learn from pilots, taking the converters' distortion as noise."""
    live = np.any(received != received[0], axis=0) if len(received) > 1 else received[0] != 0
    if not live.any():
        live = received[0] != 0  # a constant pilot, and no noise
    curves = GainCurves.flat(order, pilots)
    ridge = 1e-4 * np.append(np.mean(np.abs(pilots) ** 2, axis=0), 1)
    constant = np.ones(len(pilots))
    spare = len(pilots) - pilots.shape[1]
    if spare < 3 or np.linalg.norm(constant - pilots @ np.linalg.lstsq(pilots, constant)[0]) < 0.3:
        ridge[-1] = NO_OFFSET  # these pilots cannot tell an offset from a user's channel
    statistics = Statistics.of(curves.features(pilots), (received - bias)[:, live])
    unknown = np.full(live.sum(), np.inf)
    estimate = Estimate(live, bias, statistics, curves, ridge, unknown, unknown)
    for _ in range(_MOST_STEPS):
        before, estimate = estimate, estimate.improved(statistics)
        if abs(np.mean(estimate.noise_var / before.noise_var) - 1) < 0.01:
            break
    return estimate


def learn_quantized(
    start: Estimate, cells: Cells, received: np.ndarray, pilots: np.ndarray
) -> Estimate:
    """Learn from pilots with the converters' exact likelihood, from a linear estimate.

    This is expectation propagation with one site variance for each antenna, which turns each
    step into the linear problem on stand-in samples.
    """
    estimate = replace(start, cells=cells.at(start.live))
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
        sample_var = np.maximum(seen.variance - prediction_var, estimate.noise_var)
        estimate = estimate.with_noise_from(seen.misfit, seen.misfit_error, prediction_var)
        estimate = replace(estimate, sample_var=sample_var)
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
    return estimate


def em_step(
    earlier: Estimate,
    estimate: Estimate,
    alphabets: Alphabets,
    detector: Detector,
    blocks: list[np.ndarray],
) -> Estimate:
    """One step of expectation maximisation on `blocks` of unknown data.

    `earlier` is what was known without them. `alphabets` and `detector` follow from `estimate`.
    """
    statistics, converter_fits = earlier.statistics, []
    for received in blocks:
        posterior, _ = detector(received).probabilities(alphabets)
        more, fit = _expected_statistics(estimate, received, posterior)
        statistics = statistics.plus(more)
        if fit is not None:
            converter_fits.append((fit.variance, fit.misfit, fit.misfit_error))
    if converter_fits:
        # Behind coarse converters the regression's residual is not the noise, so the noise comes
        # from their likelihood. The new rows count by their share of all the rows so far.
        variance, misfit, misfit_error = np.mean(converter_fits, axis=0)
        share = (statistics.rows - earlier.statistics.rows) / statistics.rows
        estimate = replace(
            estimate.with_noise_from(misfit, misfit_error / np.sqrt(len(blocks)), share=share),
            sample_var=share * variance + (1 - share) * earlier.sample_var,
        )
    # Data has zero mean, so it shows the offsets even where the pilots could not.
    ridge = np.where(estimate.ridge == NO_OFFSET, 1.0, estimate.ridge)
    return replace(estimate, ridge=ridge).improved(statistics)


def _expected_statistics(
    estimate: Estimate, received: np.ndarray, posterior: np.ndarray
) -> tuple[Statistics, Linearized | None]:
    """The statistics of unknown symbols, averaged over their (K, order, T) `posterior`.

    With `cells`, also the converters' likelihood, linearized about the expected signal.
    """
    features = estimate.curves.point_features()
    expected = joined(posterior.transpose(0, 2, 1) @ features.view(float)).transpose(1, 0, 2)
    samples, fit = estimate.samples(received), None
    if estimate.cells is not None:
        taps = estimate.regression().taps
        sent = np.einsum("tkb,kb->tk", expected, estimate.curves.weights)
        fit = linearize(estimate.edges(received), with_constant(sent) @ taps, estimate.noise_var)
        points = np.einsum("kqb,kb->kq", features, estimate.curves.weights)
        power = np.sum(posterior.mean(axis=2) * np.abs(points) ** 2, axis=1)
        # The symbols' posterior variance, as each antenna receives it, adds to the residual.
        signal_var = (power - np.mean(np.abs(sent) ** 2, axis=0)) @ np.abs(taps[:-1]) ** 2
        samples, fit = fit.samples, fit._replace(misfit=fit.misfit + signal_var / fit.variance)
    statistics = Statistics.of(expected, samples)
    # A user's own block needs the mean of products, not the product of means.
    terms, counts = features.shape[2], posterior.sum(axis=2)
    for user, (rows, count) in enumerate(zip(features, counts, strict=True)):
        block = slice(user * terms, (user + 1) * terms)
        statistics.gram[block, block] = rows.conj().T @ (count[:, None] * rows)
    return statistics, fit
