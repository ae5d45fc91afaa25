"""A first look at whether a channel that was fitted as still has moved.

It takes a small part of the time of a fit with offsets or motion, and says if one is worth making.
"""

from typing import NamedTuple

import numpy as np

from ..rows import combined
from .frame import FrameModel

_HARMLESS = 0.02  # of the noise: a channel error of this power in all costs under 0.1 dB
_CHANCE = 1.0  # standard errors; the fit with motion is the real test
_SMALL = 0.02  # of a channel's power: up to here a change is as good as linear in time


class Drift(NamedTuple):
    """Each user's. Powers are over the noise's, at one antenna."""

    rate: np.ndarray  # of its phase, in cycles a sample
    information: np.ndarray  # on the rate
    turning: np.ndarray  # the power of the change that the rate makes
    motion: np.ndarray  # that of all other change,
    motion_error: np.ndarray  # and its standard error
    power: np.ndarray  # of the channel

    @property
    def is_small(self) -> bool:
        return bool(np.all(self.turning + self.motion < _SMALL * self.power))

    @property
    def moves(self) -> bool:
        """Whether a fit with motion might be better."""
        harmless = _HARMLESS * self.power.min() / self.power.max()
        shown = self.motion > _CHANCE * self.motion_error
        return bool(shown.any() and self.motion.sum() > harmless)


def drift_of(model: FrameModel, sent: np.ndarray, counted: np.ndarray | bool) -> Drift:
    """From the slope in time of what a still channel leaves of the `counted` (U, S) elements.

    `sent`, of shape (U, S, K), is what entered the channel.
    """
    channel, weight = model.channel, model.noise.weight(counted)
    symbols = np.flatnonzero(weight.any(axis=0))
    sent, weight = sent[:, symbols], weight[:, symbols, None]
    modes, times = channel.modes[:, :, 0], model.windows.times[symbols, None]
    shares = weight * (sent.real**2 + sent.imag**2)
    energy = shares.sum(axis=(0, 1)) + 1e-300
    times = times - np.sum(shares * times, axis=(0, 1)) / energy
    deviation = np.sqrt(np.sum(shares * times**2, axis=(0, 1)) / energy) + 1e-3
    left = model.seen[:, symbols] - combined(sent, modes)
    slopes = combined((sent.conj() * weight * times / deviation).transpose(0, 2, 1), left)

    per_noise = (1 / channel.noise_var).astype(modes.real.dtype)
    weighted = modes * per_noise
    gains = np.vecdot(weighted, modes).real.astype(float)
    levers = np.sum(shares * (times / deviation) ** 2, axis=1)
    size = np.sum(levers * gains, axis=0) + 1e-6
    angle = np.vecdot(weighted, slopes).imag.sum(axis=0, dtype=float) / size
    slopes -= (1j * angle * levers).astype(modes.dtype)[..., None] * modes
    taps = model.basis.to_delays(slopes, len(model.basis.delays))
    excess = np.vecdot(taps * per_noise, taps).real.T / len(per_noise) / energy[:, None] - 1
    profile, power = channel.profile, channel.profile.sum(axis=1) + 1e-300
    scale = power / (np.sum(profile**2, axis=1) + 1e-300) / energy
    # A user's own distortion is the same on all antennas, so they do not average it away.
    distortion = model.transmit_noise.usual[:, 0] / energy
    return Drift(
        angle / (2 * np.pi * deviation),
        2 * (2 * np.pi * deviation) ** 2 / (1 / size + distortion) + 1e-30,
        angle**2 * power,
        scale * np.vecdot(profile, excess),
        scale * np.sqrt(np.sum(profile**2, axis=1) / len(per_noise)),
        power,
    )
