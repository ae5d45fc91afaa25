"""Where in time each point of a precoded symbol puts its energy."""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from ..grid import Grid

_MOST_RUNS = 64  # the work grows with their square
_ENERGY, _MOST_SAMPLES = 0.85, 16  # that are kept of a pulse; a sinc's main lobe holds 0.9


class Pulses(NamedTuple):
    """The strongest samples of each of a symbol's M points, in a signal of `rate` M samples.

    About two samples for each subcarrier of the band sum a cubic's distortion exactly.
    """

    bins: np.ndarray  # (M,), of the data's subcarriers, from the first
    rate: int
    times: np.ndarray  # (M, n)
    values: np.ndarray  # (M, n), complex

    @classmethod
    def of(cls, grid: Grid) -> Self | None:
        """None unless all data is precoded onto the same subcarriers, in few runs."""
        data = grid.data[grid.data.any(axis=1)]
        if not grid.transform_precoding or np.any(data != data[0]):
            return None
        bins = np.flatnonzero(data[0]) - data[0].argmax()
        points = np.arange(len(bins))
        gaps, starts = np.unique(bins - points, return_index=True)
        if len(gaps) > _MOST_RUNS:
            return None
        rate = 2 * round((bins[-1] + 1) / len(bins))
        # Each run makes a pulse at the point's own time, as wide as the run is short.
        reach = min(rate * len(gaps), rate * len(bins) // 2)
        lags = np.arange(-reach, reach)
        turns = np.outer(bins, lags / (rate * len(bins)))
        runs = np.add.reduceat(np.exp(2j * np.pi * turns), starts) / len(bins)
        values = np.exp(2j * np.pi * np.outer(points, gaps / len(bins))) @ runs
        order = np.argsort(-np.abs(values), axis=1)[:, :_MOST_SAMPLES]
        values = np.take_along_axis(values, order, axis=1)
        count = 1 + np.searchsorted(np.mean(np.abs(values) ** 2, axis=0).cumsum(), _ENERGY * rate)
        times = (rate * points[:, None] + lags[order[:, :count]]) % (rate * len(bins))
        return cls(bins, rate, times, values[:, :count])

    def others(self, spectra: np.ndarray) -> np.ndarray:
        """For (..., M) subcarriers, what the other points add at each pulse's (..., M, n) samples.

        It is turned so that the pulse itself is real.
        """
        wide = np.zeros((*spectra.shape[:-1], self.rate * len(self.bins)), complex)
        wide[..., self.bins] = spectra
        signal = fft.ifft(wide, norm="ortho").take(self.times, axis=-1) * np.sqrt(self.rate)
        own = self.values * fft.ifft(spectra, norm="ortho")[..., None]
        return (signal - own) * np.sign(self.values).conj()
