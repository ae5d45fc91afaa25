"""Between a frame's samples and its subcarriers."""

import numpy as np
from scipy import fft

from ..grid import Grid


class Windows:
    """The FFT window of each symbol. Spectra are unitary, and in the FFT's own order.

    Parameters
    ----------
    advance : int
        Samples by which the windows start inside the prefix. Spectra are corrected for it, so it
        changes only which delays cause inter-symbol interference.
    carrier_offset : float
        Removed from all antennas, in cycles a sample.

    Attributes
    ----------
    rows : integer array, shape (F, S)
    times : array, shape (S,)
        The windows' middles, in samples.
    used : integer array, shape (U,)
        The FFT bins of the grid's used subcarriers.
    """

    def __init__(self, grid: Grid, advance: int, carrier_offset: float) -> None:
        size = grid.fft_size
        self.carrier_offset = carrier_offset
        advances = np.minimum(advance, _room(grid))
        self.rows = np.arange(size)[:, None] + grid.body_starts - advances
        self.times = self.rows.mean(axis=0)
        self.used = (grid.used - size // 2) % size
        self._derotation = np.exp(-2j * np.pi * carrier_offset * self.rows)[..., None]
        self._ramp = np.exp(2j * np.pi * np.outer(fft.fftfreq(size), advances))[..., None]

    def spectrum(self, samples: np.ndarray) -> np.ndarray:
        """From (F, S, N) samples, such as ``received[rows]``, to (F, S, N) subcarriers."""
        return self._forward(samples * self._derotation)

    def samples(self, spectrum: np.ndarray) -> np.ndarray:
        """The inverse of `spectrum`."""
        return self._backward(spectrum) * self._derotation.conj()

    def leakage(self, channel: np.ndarray, sent: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The (F, S, N) inter-carrier interference of the users' own carrier offsets.

        `channel` is (U, N, K) and `sent` (K, S, U), with each window's mean phase already in it.
        `offsets` are in cycles a sample, beyond the one that is removed.
        """
        size, symbols = self.rows.shape
        from_middle = np.arange(size) - (size - 1) / 2
        spectrum, total = np.zeros((2, size, symbols, channel.shape[1]), complex)
        for user in np.flatnonzero(offsets):
            spectrum[self.used] = sent[user].T[..., None] * channel[:, None, :, user]
            change = np.expm1(2j * np.pi * offsets[user] * from_middle)
            total += self._backward(spectrum) * change[:, None, None]
        return self._forward(total)

    def _forward(self, samples: np.ndarray) -> np.ndarray:
        spectrum = fft.fft(samples, axis=0, norm="ortho", overwrite_x=True)
        spectrum *= self._ramp
        return spectrum

    def _backward(self, spectrum: np.ndarray) -> np.ndarray:
        return fft.ifft(spectrum * self._ramp.conj(), axis=0, norm="ortho", overwrite_x=True)


def _room(grid: Grid) -> np.ndarray:
    """How far each window can advance. A repeated training symbol is the next one's prefix."""
    training = np.count_nonzero(grid.data, axis=1) == 0
    repeats = training[1:] & training[:-1] & np.all(grid.pilots[1:] == grid.pilots[:-1], (1, 2))
    return np.where(np.append(False, repeats) & (grid.prefix == 0), grid.fft_size, grid.prefix)


def best_advance(grid: Grid, delays: np.ndarray, power: np.ndarray) -> int:
    """The advance at which a power delay profile causes the least inter-symbol interference."""
    advances = np.arange(grid.guard + 1)
    late = delays + advances[:, None]
    spill = (np.maximum(-late, 0) + np.maximum(late - grid.guard, 0)) @ power
    # Among the equally good, the middle leaves the most room for drift.
    return int(np.median(advances[spill <= spill.min() * 1.01 + 1e-9 * power.sum()]))
