"""What pilots can leave unknown, so that the first data has to show it."""

from typing import NamedTuple

import numpy as np

from ....inference.noise import Noise, noise_in
from .pilots import PilotFit
from .ring_search import has_unseen_rings

FEWEST_ROWS = 32  # of data, from which anything is learned
_LOOKAHEAD, _LOOKAHEAD_PER_POINT = 256, 8  # rows of data; the start takes the larger number
SPARE_ROWS = 16  # fewer pilots beyond the users' say little about the noise or interferers
_OFFSET_PROOF = 8  # the power of the data's mean, over what chance would give it
_SCATTER_ROWS = 512  # are enough for the samples' covariance
_SILENCE_ROWS, _SILENCE_POWER = 16, 0.25  # so many unit-energy symbols are hardly ever that weak


class Unknowns(NamedTuple):
    rings: np.ndarray  # (K,) users with amplitudes that no pilot had
    noise: bool
    offsets: bool
    motion: bool  # tones and chirps cannot tell it from an echo, a tone or an IQ image
    order: int

    @classmethod
    def of(cls, fit: PilotFit) -> "Unknowns":
        estimate, users = fit.estimate, fit.pilots.shape[1]
        curves = estimate.curves
        rings = has_unseen_rings(curves.alphabets(curves.point_features())[0])
        # Converters round repeated rows alike, so their distortion does not show.
        repeated = fit.repeats > max(len(fit.pilots) / (2 * users), 1)
        few = estimate.spare_rows < SPARE_ROWS
        rings |= few and curves.order > 8  # so few would fit a curve to their noise
        sizes = np.abs(fit.pilots)
        motion = bool(np.ptp(sizes) < 1e-3 * sizes.max()) and fit.is_odd
        return cls(rings, few or repeated, not estimate.knows_offsets, motion, curves.order)

    @property
    def lookahead(self) -> int:
        """The rows of data that settle them; 0 if nothing is unknown."""
        if self.rings.any():
            return max(_LOOKAHEAD, _LOOKAHEAD_PER_POINT * self.order)
        return _LOOKAHEAD if self.noise or self.offsets or self.motion else 0


def mean_if_proven(samples: np.ndarray, received: np.ndarray) -> np.ndarray | None:
    """Each antenna's DC offset in rows of data, unless chance could explain it."""
    samples = samples[received.any(axis=1)]  # dropped samples carry no offset
    if len(samples) < FEWEST_ROWS:
        return None
    mean, count = samples.mean(axis=0), len(samples)
    samples = samples[:_SCATTER_ROWS] - mean
    scatter_power = np.vdot(samples, samples).real / len(samples)
    if not 0 < scatter_power < count * np.vdot(mean, mean).real / 2:
        return None  # it is no larger than the error in any such mean
    # To an offset, the users are interference, and where they are absent it shows most clearly.
    others = noise_in(samples, len(samples) - 1)
    if count * others.energies(mean[None])[0] < _OFFSET_PROOF * len(mean):
        return None
    prior = np.mean(np.abs(mean) ** 2)
    scatter = None if others.interference is None else others.interference / np.sqrt(count)
    return prior * Noise(others.variance / count + prior, scatter).weighted(mean[None])[0]


def until_silence(z: np.ndarray) -> int:
    """The rows of (T, K) estimates before the signal ends. Noise would pass for an inner ring."""
    power = np.mean(np.abs(z) ** 2, axis=1)
    means = power[: len(power) - len(power) % _SILENCE_ROWS].reshape(-1, _SILENCE_ROWS).mean(axis=1)
    heard = np.flatnonzero(means >= _SILENCE_POWER)
    if not len(heard) or heard[-1] == len(means) - 1:
        return len(z)
    return _SILENCE_ROWS * max(int(heard[-1]), 1)
