"""A transmitter's adjacent channel leakage and error vector magnitude.

Both come from the spectra of the symbols' bodies, in which subcarriers are orthogonal. So the
sidelobes of unwindowed OFDM, which any real transmitter filters away, count for nothing.
"""

from typing import NamedTuple

import numpy as np

from .grid import Grid

# TS 38.101-1, Table 5.3.2-1: for each spacing in kHz, the channel's MHz by its resource blocks.
# fmt: off
_CHANNEL_MHZ = {
    15: {25: 5, 52: 10, 79: 15, 106: 20, 133: 25, 160: 30, 188: 35, 216: 40, 242: 45, 270: 50},
    30: {11: 5, 24: 10, 38: 15, 51: 20, 65: 25, 78: 30, 92: 35, 106: 40, 119: 45, 133: 50,
         162: 60, 189: 70, 217: 80, 245: 90, 273: 100},
    60: {11: 10, 18: 15, 24: 20, 31: 25, 38: 30, 44: 35, 51: 40, 58: 45, 65: 50, 79: 60, 93: 70,
         107: 80, 121: 90, 135: 100},
}
# fmt: on
_BLOCK = 12  # subcarriers
_USUAL_OCCUPANCY = 0.9  # of any other channel, as in LTE


class SignalQuality(NamedTuple):
    """Each user's power ratios at its amplifier's output, with shape (K,).

    Attributes
    ----------
    leakage : array
        In the worse adjacent channel, over that in the user's own; NaN if the oversampled band
        does not hold those channels.
    error : array
        Of the data after an equalizer with one tap a subcarrier, over the data's.
    """

    leakage: np.ndarray
    error: np.ndarray

    @property
    def aclr_db(self) -> np.ndarray:
        """Higher is better; infinite for an ideal amplifier."""
        return -decibels(self.leakage)

    @property
    def evm_db(self) -> np.ndarray:
        """Lower is better; 100 * 10**(evm_db / 20) is the rms EVM in percent."""
        return decibels(self.error)


def decibels(ratio: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return 10 * np.log10(ratio)


def channel_spacing(grid: Grid) -> int:
    """Subcarriers from the middle of the grid's channel to that of the next."""
    width, khz = int(np.ptp(grid.used)) + 1, (grid.spacing_hz or 0) / 1e3
    if width % _BLOCK == 0 and (mhz := _CHANNEL_MHZ.get(round(khz), {}).get(width // _BLOCK)):
        return round(1e3 * mhz / khz)
    return round(width / _USUAL_OCCUPANCY)


def leakage(grid: Grid, power: np.ndarray) -> float:
    """From the power in each bin of an oversampled FFT."""
    own = np.arange(grid.used[0], grid.used[-1] + 1) - grid.fft_size // 2
    spacing = channel_spacing(grid)
    if 2 * spacing + len(own) > len(power):
        return np.nan
    below, within, above = (
        power.take(own + side * spacing, mode="wrap").sum() for side in (-1, 0, 1)
    )
    return float(max(below, above) / within) if within else np.nan


def error_power(grid: Grid, ideal: np.ndarray, sent: np.ndarray) -> np.ndarray:
    """The squared EVM of each user, from (S, F, K) spectra in the FFT's order."""
    data = np.fft.ifftshift(grid.data, axes=1)
    fitted = data.sum(axis=0) > 1  # a tap fitted to a single symbol would hide its error
    if fitted.any():
        data, ideal, sent = (each.compress(fitted, axis=1) for each in (data, ideal, sent))
    else:
        data, ideal, sent = (each.reshape(-1, 1, *each.shape[2:]) for each in (data, ideal, sent))
    ideal, sent = (each * data[..., None] for each in (ideal, sent))
    energy, counts = _energy(ideal), data.sum(axis=0)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        taps = np.sum(sent * ideal.conj(), axis=0) / energy
        # Each tap has taken up one symbol's worth of the error, and added it to its own size.
        variance = _energy(sent - taps * ideal) / (counts - 1)
        signal = np.abs(taps) ** 2 * energy - variance
        return np.sum(variance * counts, axis=0) / np.maximum(signal.sum(axis=0), 0)


def _energy(values: np.ndarray) -> np.ndarray:
    return np.sum(values.real**2 + values.imag**2, axis=0)
