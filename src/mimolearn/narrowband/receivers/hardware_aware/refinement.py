"""Learning a still model further from unknown data, by expectation maximisation (EM)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...._checks import joined
from ....inference.cells import Linearized, linearize
from ....inference.detectors import Detector
from ....inference.evidence import Alphabets
from ....inference.model import Model
from .learning import Estimate
from .regression import NO_OFFSET, Statistics, with_constant

BLOCK = 2048  # rows detected at once, which bounds the memory of the points' posteriors
_MOST_STEPS = 12  # caps the time; data that the model already fits settles far sooner
# Noise alone moves a fit of K users to T rows by about K / T of the noise variance. A step that
# moves the model by less than this share of that is the last.
_SETTLED = 0.02


def refined(
    earlier: Estimate, detection: Callable[[Estimate], tuple[Model, Detector]], received: np.ndarray
) -> Estimate:
    """`detection` gives an estimate's model and detector."""
    estimate, (model, detector) = earlier, detection(earlier)
    blocks = np.array_split(received, -(-len(received) // BLOCK))
    for _ in range(_MOST_STEPS):
        estimate = _em_step(earlier, estimate, model.alphabets, detector, blocks)
        before = model
        model, detector = detection(estimate)
        if _movement(before, model) < _SETTLED * model.channel.shape[1] / estimate.statistics.rows:
            break
    return estimate


def _em_step(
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
    return replace(estimate, ridge=ridge).improved(statistics).with_likeliest_curves()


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


def _movement(before: Model, after: Model) -> float:
    """The change of the noise-free signal, as a share of the noise."""
    weights = 1 / after.noise_var
    strength = weights @ np.abs(after.channel) ** 2
    moved = np.mean(np.abs(after.alphabets.points - before.alphabets.points) ** 2, axis=1)
    channel = (
        np.mean(weights @ np.abs(after.channel - before.channel) ** 2) * len(moved) / len(weights)
    )
    return float(channel + np.mean(strength * moved))
