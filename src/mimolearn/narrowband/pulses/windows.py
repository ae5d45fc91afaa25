"""Spectra of short runs of a capture, on a grid that follows the symbol clock."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..synchronisation import Readable

MARGIN = 32  # symbols at each end of a window, which absorb the wrap-around of its filters
# A spike has this many times the power that nine samples in ten stay under. Gaussian samples at
# one antenna, the most variable case, get there once in 10^8.
_SPIKE_POWER = 8


def middle_lag(lags: np.ndarray) -> float:
    """The lower median. A user whose echo is its strongest path is late, and would move a mean."""
    return float(np.sort(lags)[(len(lags) - 1) // 2])


class Pulse(NamedTuple):
    """A root-raised-cosine pulse, or with the defaults, samples that are already one a symbol."""

    samples_per_symbol: float = 1
    rolloff: float = 0

    @property
    def aliases(self) -> int:
        """How many frequencies in the pulse's band can carry one frequency of the symbols."""
        return 1 if self.samples_per_symbol == 1 else 2

    def response(self, frequencies: np.ndarray) -> np.ndarray:
        if self.aliases == 1:
            return np.ones(len(frequencies))
        edge = (np.abs(frequencies) - (1 - self.rolloff) / 2) / self.rolloff
        return np.where(edge < 1, np.cos(np.pi / 2 * edge.clip(0)), 0)


@dataclass(frozen=True)
class Window:
    """B symbol periods of a capture, as F = B x aliases frequencies in rising order."""

    first: int  # the row of its first symbol
    lag: float  # the time of its middle row, less that row's number
    bins: np.ndarray  # (F,) frequencies in cycles a window
    response: np.ndarray  # (F,) the pulse's
    spectrum: np.ndarray  # (F, N) without DC, spikes, or anything outside the pulse's band
    gaps: np.ndarray  # (B,) bool: rows with no samples, or only zeros
    spikes: np.ndarray  # (B,) bool

    @property
    def size(self) -> int:
        return len(self.gaps)

    @property
    def rows(self) -> np.ndarray:
        return self.first + np.arange(self.size)

    @property
    def aliases(self) -> int:
        return len(self.bins) // self.size

    @property
    def missing(self) -> np.ndarray:
        """(B,) the rows that have no samples left. Oversampling outlasts a spike."""
        return self.gaps | (self.spikes & (self.aliases == 1))

    def filled(self, residual: np.ndarray) -> "Window":
        """With a model's prediction in the missing rows, given the spectrum that it leaves."""
        inside = fft.ifft(residual, axis=0) * self.missing.repeat(self.aliases)[:, None]
        change = fft.fft(inside, axis=0) * (self.response > 0)[:, None]
        return replace(self, spectrum=self.spectrum - change)

    def delayed(self, delays: np.ndarray) -> np.ndarray:
        """(F, L) spectra of pulses that are late by so many symbols."""
        angles = np.outer(self.bins * (-2 * np.pi / self.size), delays)
        return self.response[:, None] * np.exp(1j * angles)

    def transform(self, symbols: np.ndarray) -> np.ndarray:
        """The spectrum of (B, ...) symbols, at the first B frequencies."""
        return np.roll(fft.fft(symbols, axis=0), -self.bins[0], axis=0)

    def inverse(self, folded: np.ndarray) -> np.ndarray:
        return fft.ifft(np.roll(folded, self.bins[0], axis=0), axis=0)

    def folded(self, spectrum: np.ndarray) -> np.ndarray:
        """Sampling once a symbol adds the aliases of each frequency."""
        return spectrum.reshape(-1, self.size, *spectrum.shape[1:]).sum(axis=0)

    def unfolded(self, folded: np.ndarray) -> np.ndarray:
        return np.tile(folded, (self.aliases, 1))

    def matched(self, spectrum: np.ndarray, delay: float = 0) -> np.ndarray:
        """(B, N) samples of the matched filter's output, `delay` after each row's time."""
        return self.inverse(self.folded(self.delayed(np.array([delay])).conj() * spectrum))


@dataclass(frozen=True)
class Windows:
    """Cuts windows from a capture. Times are in nominal symbols from its first sample."""

    capture: Readable
    pulse: Pulse
    cfo: float = 0.0  # in cycles a symbol: where the pulse's band is centred
    dc: np.ndarray | complex = 0j
    power: float = np.inf  # of the signal's samples, so that a short burst is not taken for spikes

    def common(self, lags: np.ndarray) -> float:
        """The users' mean lag, or at one sample a symbol, a whole one."""
        return float(lags.mean() if self.pulse.aliases > 1 else middle_lag(lags))

    def around(self, row: int, half: int, lag: float, drift: float = 0.0) -> Window:
        """At least `half` rows and a margin on each side of `row`, whose time is `row + lag`.

        Rows are 1 + `drift` nominal symbols apart.
        """
        size = 2 * fft.next_fast_len(half + MARGIN, real=True)
        period = self.pulse.samples_per_symbol * (1 + drift)
        origin = (row + lag) * self.pulse.samples_per_symbol - size // 2 * period
        low = int(np.ceil(origin))
        samples = self._padded(low, low + round(size * period))
        heard = np.count_nonzero(samples, axis=1) > 0
        samples -= heard[:, None] * self.dc
        power = np.vecdot(samples, samples).real
        usual = np.quantile(power[heard] if heard.any() else power, 0.9)
        spikes = power > _SPIKE_POWER * max(usual, self.power)
        samples[spikes] = 0

        count = self.pulse.aliases * size
        bins = np.arange(count) + round(self.cfo * size) - count // 2
        response = self.pulse.response(bins / size - self.cfo)
        if self.pulse.aliases == 1:
            spectrum = fft.fft(samples, axis=0)[bins % size]
        else:
            from scipy.signal import zoom_fft  # slow to import

            band = [bins[0], bins[-1] + 1]
            spectrum = zoom_fft(samples.T, band, count, fs=size * period).T
            shift = np.exp(-2j * np.pi * bins * (low - origin) / (size * period))
            spectrum = spectrum * (shift * (response > 0) / period)[:, None]

        places = (origin - low + period * np.arange(size)).clip(0, len(samples) - 1)
        sides = np.stack([np.floor(places), np.ceil(places)]).astype(int)
        gaps, hit = ~heard[sides].any(axis=0), spikes[sides].any(axis=0)
        return Window(row - size // 2, lag, bins, response, spectrum, gaps, hit)

    def _padded(self, start: int, stop: int) -> np.ndarray:
        low, high = np.clip([start, stop], 0, self.capture.rows).tolist()
        if low == high:
            return np.zeros((stop - start, self.capture.read(0, 1).shape[1]), complex)
        return np.pad(self.capture.read(low, high), [(low - start, stop - high), (0, 0)])
