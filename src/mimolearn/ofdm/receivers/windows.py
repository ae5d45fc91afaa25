"""Between a frame's samples and its subcarriers."""

import numpy as np
from scipy import fft

from ..grid import Grid
from ..rows import combined, scale, shifted
from ..spectra import used_bins

_LEAST_TERM = 3e-3  # of a sample, at a window's edge; such a term has a power of -58 dB or less


class Windows:
    """The FFT window of each symbol. Spectra are unitary, and in the FFT's own order.

    Parameters
    ----------
    advance : int
        Samples by which the windows start inside the prefix. Those take the place of their copies,
        so it changes only which delays cause inter-symbol interference.
    carrier_offset : float
        Removed from all antennas, in cycles a sample.

    Attributes
    ----------
    rows : integer array of shape (F, S)
    times : array of shape (S,)
        The windows' middles, in samples.
    used : integer array of shape (U,)
        The FFT bins of the grid's used subcarriers.
    """

    def __init__(self, grid: Grid, advance: int, carrier_offset: float) -> None:
        size = grid.fft_size
        self.advance, self.carrier_offset = advance, carrier_offset
        advances = np.minimum(advance, _room(grid))
        self.rows = (np.arange(size)[:, None] + advances) % size + grid.body_starts - advances
        self.times = self.rows.mean(axis=0)
        self.used = used_bins(grid)
        self._derotation = np.outer(
            *(
                np.exp(-2j * np.pi * carrier_offset * each)
                for each in (np.arange(size), grid.body_starts)
            )
        )
        self._derotation[self.rows < grid.body_starts] *= np.exp(2j * np.pi * carrier_offset * size)

    def spectrum(self, received: np.ndarray, dc: np.ndarray | float = 0.0) -> np.ndarray:
        """The (F, S, N) subcarriers of a frame's (length, N) samples, or of its windows."""
        rows = self.rows if received.ndim == 2 else self._in_order
        samples = shifted(received.reshape(-1, received.shape[-1]), rows, dc, self._derotation)
        return fft.fft(samples, axis=0, norm="ortho", overwrite_x=True)

    def samples(self, spectrum: np.ndarray) -> np.ndarray:
        """The (F, S, N) windows of a spectrum, which is spoilt."""
        samples = fft.ifft(spectrum, axis=0, norm="ortho", overwrite_x=True)
        return shifted(
            samples.reshape(self.rows.size, -1), self._in_order, 0, self._derotation.conj()
        )

    @property
    def dc_pattern(self) -> np.ndarray:
        """The (F, S) spectrum of a constant 1."""
        return fft.fft(self._derotation, axis=0, norm="ortho")

    @property
    def _in_order(self) -> np.ndarray:
        return np.arange(self.rows.size).reshape(self.rows.shape)

    def leakage(self, channel: np.ndarray, sent: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The (F, S, N) inter-carrier interference of the users' own carrier offsets.

        `channel` is (U, K, N) and `sent` (K, S, U), with each window's mean phase already in it.
        `offsets` are in cycles a sample, beyond the one that is removed.
        """
        # The change within a window is a short series in time, whose terms all users share.
        from_middle, (size, symbols) = self.rows - self.times, self.rows.shape
        angles, places = np.pi * offsets * size, 2 * from_middle / size
        total = np.zeros((size, symbols, channel.shape[2]), channel.dtype)
        factors, order = np.ones(len(offsets), complex), 0
        while (
            np.abs(factors := factors * 1j * angles / (order := order + 1)).max() > _LEAST_TERM
            or order == 1
        ):
            spectrum = np.zeros_like(total)
            spectrum[self.used] = combined(sent.T * factors, channel)
            samples = fft.ifft(spectrum, axis=0, norm="ortho", overwrite_x=True)
            scale(samples, places[..., None] ** order)
            total += samples
        return fft.fft(total, axis=0, norm="ortho", overwrite_x=True)


def _room(grid: Grid) -> np.ndarray:
    """How far each window can advance. A repeated training symbol is the next one's prefix."""
    training = np.count_nonzero(grid.data, axis=1) == 0
    repeats = training[1:] & training[:-1] & np.all(grid.pilots[1:] == grid.pilots[:-1], (1, 2))
    return np.where(np.append(False, repeats) & (grid.prefix == 0), grid.fft_size, grid.prefix)


def spills(grid: Grid, delays: np.ndarray, power: np.ndarray) -> np.ndarray:
    """For each advance, the power of the inter-symbol interference of a power delay profile."""
    late = delays + np.arange(grid.guard + 1)[:, None]
    return 2 / grid.fft_size * (np.maximum(-late, 0) + np.maximum(late - grid.guard, 0)) @ power


def best_advance(grid: Grid, delays: np.ndarray, power: np.ndarray) -> int:
    spill = spills(grid, delays, power)
    # Among the equally good, the middle leaves the most room for drift.
    good = spill <= spill.min() * 1.01 + 1e-9 * power.sum() / grid.fft_size
    return int(np.median(np.flatnonzero(good)))
