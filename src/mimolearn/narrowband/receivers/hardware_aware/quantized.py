"""Learning from pilots with the converters' exact likelihood."""

from dataclasses import replace

import numpy as np

from ....inference.cells import Cells, linearize
from ....inference.noise import Noise, before_converters, noise_in
from ....inference.pooling import pooled
from ....modulation import constellation_of
from .learning import Estimate
from .regression import with_constant

_QUANTIZED_STEPS = 14
# Tuned: the share of each step that is taken. Few distinct rows, as of PSK, can put all of an
# antenna's curvature in one direction, along which a step sized by the mean curvature overshoots.
_DAMPED_STEP = 0.5
_SAME_ROW = 0.95  # the squared cosine past which two rows of pilots count as one
_FAINT = 0.3  # of the rounding error, whose own pattern would pass for so weak an interferer
_COVERED = 0.7  # of the rows that data can have: pilots with so many stand for them all
_LEAST_NOISE = 0.1  # of the rounding error that repeated pilots leave: less cannot be measured


def distinct_rows(pilots: np.ndarray, cells: Cells, order: int) -> float:
    """How many rows the converters round differently. Periodic pilots have few.

    A quarter turn changes nothing, and one bit shows little of any gain common to several users.
    """
    count, users = pilots.shape
    probes, energies = pilots[:: -(-count // 64)], np.sum(np.abs(pilots) ** 2, axis=1) + 1e-300
    overlap, own = probes @ pilots.conj().T, energies[:: -(-count // 64), None]
    if cells.mostly_within(1) and users > 1:
        alike = np.abs(overlap) ** 2 > _SAME_ROW * own * energies
    else:
        alike = (
            np.maximum(np.abs(overlap.real), np.abs(overlap.imag))
            > _SAME_ROW**0.1 * (own + energies) / 2
        )
    distinct = count * np.mean(1 / np.maximum(alike.sum(axis=1), 1))
    constellation = constellation_of(order)
    alike_turns = min(constellation.symmetry, 4)
    if np.log(distinct / _COVERED) > users * np.log(order) - np.log(alike_turns) and np.allclose(
        pilots, constellation.points[constellation.nearest(pilots)]
    ):
        return count
    return float(distinct)


def measurable(noise: Noise, cells: Cells | None, users: int, order: int) -> Noise:
    """Without what these converters cannot show: too little noise, or a faint interferer."""
    if cells is None:
        return noise
    least = cells.least_noise(users, order)
    faint = np.maximum(_FAINT * cells.rounding_var, 2 * least)
    if np.mean((noise.total - noise.variance) / faint) < 1:
        noise = Noise(noise.total)
    return noise._replace(variance=np.maximum(noise.variance, least))


def learn_quantized(
    start: Estimate, cells: Cells, received: np.ndarray, features: np.ndarray, damped: bool = False
) -> Estimate:
    """Learn from pilots' `features` with the converters' exact likelihood, from a linear estimate.

    This is expectation propagation with one site variance for each antenna, which turns each
    step into the linear problem on stand-in samples. Twice as many `damped` steps are slower but
    steadier; PSK and converters of mixed resolution always take those.
    """
    total = Noise(start.noise_var, start.interference).total
    live, pilots = cells.at(start.live), features[..., 0]
    estimate = replace(start, cells=live, noise_var=total, sample_var=total, interference=None)
    # Without noise to dither them, rows that repeat are rounded alike, and any noise level fits.
    rows, users = pilots.shape
    least = live.rounding_var * users * rows / distinct_rows(pilots, live, start.curves.order) ** 2
    least_noise = _LEAST_NOISE * np.minimum(least, live.rounding_var)
    least_noise = np.maximum(least_noise, live.least_noise(users, start.curves.order))
    estimate = replace(
        estimate, noise_var=np.maximum(total, least_noise), sample_var=np.maximum(total, least)
    )
    edges, samples = estimate.edges(received), estimate.samples(received)
    statistics = estimate.statistics
    adjoint = np.vstack([features.reshape(len(pilots), -1).conj().T, np.ones(len(pilots))])
    strength = np.linalg.norm(estimate.regression().taps[:-1], axis=0)
    damped |= cells.is_mixed or not constellation_of(start.curves.order).is_square
    step, signs = _DAMPED_STEP if damped else 1, live.top[::2] < 1
    for _ in range(round(_QUANTIZED_STEPS / step)):
        regression = estimate.regression()
        sent = with_constant(np.einsum("tkb,kb->tk", features, estimate.curves.weights))
        leverage = np.sum((sent @ regression.covariance) * sent.conj(), axis=1).real.clip(0, 0.8)
        # Each row is predicted from the others, or a converter could always be fitted exactly.
        predicted = (sent @ regression.taps - leverage[:, None] * samples) / (1 - leverage[:, None])
        prediction_var = np.mean(leverage / (1 - leverage)) * estimate.sample_var
        seen = linearize(edges, predicted, estimate.noise_var + prediction_var)
        samples = seen.samples if step == 1 else samples + step * (seen.samples - samples)
        excess = seen.variance / (estimate.noise_var + prediction_var)
        sample_var = np.maximum(seen.variance - prediction_var, estimate.noise_var)
        sample_var = np.maximum(sample_var, least)
        estimate = estimate.with_noise_from(seen.misfit, seen.misfit_error, prediction_var)
        estimate = replace(
            estimate, sample_var=sample_var, noise_var=np.maximum(estimate.noise_var, least_noise)
        )
        estimate = estimate.improved(statistics._replace(cross=adjoint @ samples))
        if signs.any():
            # A sign shows only the ratio of signal to noise. Holding the signal to the converter's
            # range puts all of that ratio in the noise, which the antennas estimate together.
            scale = strength / np.linalg.norm(estimate.regression().taps[:-1], axis=0)
            if cells.is_mixed:  # the others show the true scale, and signs have a gain of 2 / pi
                scale = np.where(signs, scale * np.pi / 2, 1)
            samples = samples * scale
            estimate = replace(
                estimate,
                statistics=estimate.statistics._replace(cross=estimate.statistics.cross * scale),
                noise_var=pooled(estimate.noise_var * scale**2, 2 * seen.misfit_error),
                sample_var=estimate.sample_var * scale**2,
            )
    estimate = replace(estimate, noise_var=np.maximum(estimate.noise_var, least_noise))
    if start.interference is None:
        return estimate
    found = noise_in(
        samples - sent @ estimate.regression().taps, max(estimate.spare_rows, 1), None, excess
    )
    noise_var, interference = measurable(
        before_converters(found, excess), live, users, start.curves.order
    )
    if interference is None:
        return estimate
    sample_var = np.maximum(found.variance, least)
    estimate = replace(
        estimate, noise_var=noise_var, sample_var=sample_var, interference=interference
    )
    # So far the interferers counted as white noise, which hid the gain curves.
    return estimate.improved(estimate.statistics).improved(estimate.statistics)
