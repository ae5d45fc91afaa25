"""Transmitters that are not users: they send no pilots, and nobody detects them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _kernels
from .._checks import parts, real_number
from ..channels.fixed import complex_normal
from ..errors import InputError
from .streams import Stream, Streams


@dataclass(frozen=True, kw_only=True)
class Interferer:
    """White Gaussian noise from one place, during pilots and data alike.

    Its channel vector is drawn for each trial, and holds still.

    Parameters
    ----------
    power_db : float
        Mean power at one antenna, over that of a 0 dB user.
    angle_deg : float, optional
        It arrives as a plane wave on a half-wavelength line array, this far from broadside. By
        default its vector has independent Rayleigh entries.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel, interferer=ml.Interferer())
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> data.truth.interference.shape
    (16, 1)
    """

    power_db: float = 0.0
    angle_deg: float | None = None

    def __post_init__(self) -> None:
        real_number(self.power_db, "power_db", least=-200, most=200)
        if self.angle_deg is not None:
            real_number(self.angle_deg, "angle_deg", least=-90, most=90)

    def vector(self, antennas: int, rng: np.random.Generator) -> np.ndarray:
        """Its (N,) channel, with its power."""
        vector = complex_normal(rng, antennas)
        if self.angle_deg is not None:
            phases = np.pi * np.arange(antennas) * np.sin(np.radians(self.angle_deg))
            vector = np.exp(1j * (np.angle(vector[0]) + phases))
        return 10 ** (self.power_db / 20) * vector


def listed_interferers(interferer: Any) -> list[Interferer]:
    if interferer is None:
        return []
    listed = list(interferer) if isinstance(interferer, list | tuple) else [interferer]
    if not all(isinstance(each, Interferer) for each in listed):
        raise InputError(f"interferer must be an Interferer or a list of them, got {interferer!r}")
    return listed


class Interference:
    """One trial's interferers. Their signals are looked up by row, as the noise is.

    Attributes
    ----------
    channel : complex array of shape (N, I)
    """

    def __init__(self, interferers: list[Interferer], antennas: int, streams: Streams) -> None:
        rng = streams.generator(Stream.INTERFERER)
        self.channel = np.stack([each.vector(antennas, rng) for each in interferers], axis=1)
        self.key = streams.key(Stream.INTERFERER)

    def add_to(self, received: np.ndarray, row: int, variance: float = 1.0) -> None:
        signals = np.zeros((len(received), self.channel.shape[1]), received.dtype)
        _kernels.common.add_noise(parts(signals), self.key, row, variance)
        received += signals @ self.channel.T.astype(received.dtype)
