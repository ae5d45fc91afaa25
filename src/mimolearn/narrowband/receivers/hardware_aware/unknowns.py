"""What pilots can leave unknown, so that the first data has to show it."""

from typing import NamedTuple

import numpy as np

from ....inference.noise import Noise, noise_in
from .learning import distinct_rows
from .pilots import PilotFit
from .ring_search import has_unseen_rings

FEWEST_ROWS = 32  # of data, from which anything is learned
_LOOKAHEAD, _LOOKAHEAD_PER_POINT = 256, 8  # rows of data; the start takes the larger number
_SPARE_ROWS = 16  # fewer pilots beyond the users' say little about the noise or interferers
_OFFSET_PROOF = 8  # the power of the data's mean, over what chance would give it
_SILENCE_ROWS, _SILENCE_POWER = 16, 0.25  # so many unit-energy symbols are hardly ever that weak


class Unknowns(NamedTuple):
    rings: np.ndarray  # (K,) users with amplitudes that no pilot had
    noise: bool
    offsets: bool
    order: int

    @classmethod
    def of(cls, fit: PilotFit) -> "Unknowns":
        estimate, users = fit.estimate, fit.pilots.shape[1]
        curves = estimate.curves
        rings = has_unseen_rings(curves.alphabets(curves.point_features())[0])
        # Converters round repeated rows alike, so their distortion does not show.
        repeated = estimate.cells is not None and distinct_rows(fit.pilots) < 2 * users
        few = estimate.spare_rows < _SPARE_ROWS
        rings |= few and curves.order > 4  # so few would fit a curve to their noise
        return cls(rings, few or repeated, not estimate.knows_offsets, curves.order)

    @property
    def lookahead(self) -> int:
        """The rows of data that settle them; 0 if nothing is unknown."""
        if self.rings.any():
            return max(_LOOKAHEAD, _LOOKAHEAD_PER_POINT * self.order)
        return _LOOKAHEAD if self.noise or self.offsets else 0


def mean_if_proven(samples: np.ndarray, received: np.ndarray) -> np.ndarray | None:
    """Each antenna's DC offset in rows of data, unless chance could explain it."""
    samples = samples[received.any(axis=1)]  # dropped samples carry no offset
    if len(samples) < FEWEST_ROWS:
        return None
    mean, count = samples.mean(axis=0), len(samples)
    if not (mean.any() and (samples != samples[0]).any()):
        return None
    # To an offset, the users are interference, and where they are absent it shows most clearly.
    others = noise_in(samples - mean, count - 1)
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
