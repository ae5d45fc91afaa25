"""The users' IQ modulators, amplifiers and filters, acting on a slot's samples.

An amplifier gets the oversampled stream, prefixes included. An ideal filter then keeps each
symbol's F bins, so regrowth beyond them is lost and does not alias.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from .._checks import positive_number
from ..errors import InputError
from ..hardware.copies import reseeded_copy
from ..hardware.transmitter import (
    amplified,
    imbalanced,
    is_memoryless,
    memory_of,
    per_user_amplifiers,
)
from .grid import Grid
from .quality import SignalQuality, error_power, leakage
from .rows import energies
from .spectra import samples_of, signed_bins, spectra_of, used_bins, widened

_CALIBRATION_SYMBOLS = 2**13  # of data: they give an amplifier's power to about 0.03 dB
_CALIBRATION, _SLOTS = range(2)  # keep an amplifier's noise apart in these uses
_LEAST_MATCH = 0.3  # a correlation: an output less like its input than this shows no delay
_NO_TRANSIENT = 1e-12  # of the output's power: what rounding leaves


class Before(NamedTuple):
    """The slot before, which an amplifier with memory still feels."""

    grid: Grid
    samples: np.ndarray


class Output(NamedTuple):
    samples: np.ndarray  # (length, K)
    leakage: np.ndarray  # (K,)


class _Alignment(NamedTuple):
    """Where an amplifier's output has a symbol's body, in oversampled samples."""

    delay: int = 0  # its bulk delay, which timing advance takes out
    lead: int = 0  # how far into the prefix the body is read, to stay clear of the next symbol


class Transmitters:
    """From samples as `Grid.modulate` gives them to what enters the channel.

    Each user's output is scaled so that the used subcarriers keep their mean power. That scale and
    an amplifier's delay come from fixed random slots, so they are the same in every trial.

    Parameters
    ----------
    imbalance : complex array of shape (K,)
        The gain of each user's Q branch over that of its I branch.
    """

    def __init__(
        self, grids: Sequence[Grid], amplifier: Any, imbalance: np.ndarray, oversampling: int
    ) -> None:
        self.amplifiers = per_user_amplifiers(amplifier, len(imbalance))
        self.oversampling = oversampling
        self._imbalance = imbalance if np.any(imbalance != 1) else None
        self._driven = [user for user, each in enumerate(self.amplifiers) if each is not None]
        self.ideal = self._imbalance is None and not self._driven
        self._alignments = [_Alignment()] * len(imbalance)
        self._scales = np.ones(len(imbalance))
        if self._driven:
            self._calibrate(grids)

    def send(
        self, grid: Grid, samples: np.ndarray, before: Before | None, key: int, slot: int
    ) -> Output:
        """`key` and `slot` seed the amplifiers' noise."""
        return self._send(grid, samples, before, [_SLOTS, key, slot])

    def quality(self, grid: Grid, samples: np.ndarray, output: Output) -> SignalQuality:
        """Of the `output` that `samples` gave."""
        if self.ideal:
            return SignalQuality(output.leakage, np.zeros(grid.users))
        ideal, sent = (
            spectra_of(each, grid.body_starts, grid.fft_size) for each in (samples, output.samples)
        )
        return SignalQuality(output.leakage, error_power(grid, ideal, sent).astype(np.float64))

    def _send(
        self, grid: Grid, samples: np.ndarray, before: Before | None, seed: list[int]
    ) -> Output:
        leaks = np.zeros(grid.users)
        if not self._driven:
            return Output(self._modulated(samples), leaks)
        spectra, size = self._spectra(grid, samples), self.oversampling * grid.fft_size
        remembers = before and not all(map(is_memoryless, self.amplifiers))
        earlier = self._spectra(*before) if before and remembers else None
        bins = signed_bins(grid.fft_size)
        for user in self._driven:
            stream, history = self._oversampled(grid, spectra[..., user]), None
            if before and earlier is not None:
                history = self._oversampled(before.grid, earlier[..., user])
            out, margin = self._amplified(user, stream, history, seed)
            delay, lead = self._alignments[user]
            lead = min(lead, self.oversampling * int(grid.prefix.min()))
            wide = spectra_of(
                out, self.oversampling * grid.body_starts + margin + delay - lead, size
            )
            leaks[user] = leakage(grid, energies(wide[:, None])[1][0])
            turn = np.exp(2j * np.pi * lead * bins / size) if lead else 1
            scale = np.asarray(self._scales[user] / np.sqrt(self.oversampling) * turn, wide.dtype)
            spectra[..., user] = wide.take(bins, axis=1) * scale
        return Output(samples_of(spectra, grid.prefix, spoil=True), leaks)

    def _modulated(self, samples: np.ndarray) -> np.ndarray:
        if self._imbalance is None:
            return samples
        return imbalanced(samples, self._imbalance.astype(samples.dtype))

    def _spectra(self, grid: Grid, samples: np.ndarray) -> np.ndarray:
        return spectra_of(self._modulated(samples), grid.body_starts, grid.fft_size)

    def _oversampled(self, grid: Grid, spectra: np.ndarray) -> np.ndarray:
        """One user's stream at the amplifier's rate and the same power, from (S, F) spectra."""
        padded = widened(spectra * self.oversampling**0.5, self.oversampling * grid.fft_size)
        return samples_of(padded, self.oversampling * grid.prefix, spoil=True)

    def _amplified(
        self, user: int, stream: np.ndarray, history: np.ndarray | None, seed: list[int]
    ) -> tuple[np.ndarray, int]:
        """The output, and how many samples it has on either side of the slot's."""
        amplifier, margin = self.amplifiers[user], 0
        drive = positive_number(getattr(amplifier, "input_rms", 1), "the amplifier's input_rms")
        if not is_memoryless(amplifier):
            margin, amplifier = memory_of(amplifier), reseeded_copy(amplifier, [user, *seed])
            stream = np.pad(stream, margin)
            if history is not None and (known := min(margin, len(history))):
                stream[margin - known : margin] = history[-known:]
        return amplified(amplifier, stream if drive == 1 else stream * drive).astype(
            stream.dtype, copy=False
        ), margin

    def _calibrate(self, grids: Sequence[Grid]) -> None:
        rng, sent = np.random.default_rng(0), 0
        wanted, got = np.zeros((2, len(self.amplifiers)))
        for grid in cycle(grids):
            shape = (grid.data_length, grid.users)
            samples = grid.modulate(rng.integers(grid.constellation.order, size=shape))
            if not sent:
                self._align(grid, samples)
            out = self._send(grid, samples, None, [_CALIBRATION, sent]).samples
            for total, each in ((wanted, self._modulated(samples)), (got, out)):
                used = spectra_of(each, grid.body_starts, grid.fft_size)[:, used_bins(grid)]
                total += np.sum(np.abs(used) ** 2, axis=(0, 1))
            if (sent := sent + grid.data_length) >= _CALIBRATION_SYMBOLS:
                break
        if not got.all():
            raise InputError(f"the amplifier of user {np.argmin(got)} puts out no power")
        self._scales = np.sqrt(wanted / got)

    def _align(self, grid: Grid, samples: np.ndarray) -> None:
        spectra = self._spectra(grid, samples)
        for user in self._driven:
            if not is_memoryless(self.amplifiers[user]):
                stream = self._oversampled(grid, spectra[..., user])
                out, margin = self._amplified(user, stream, None, [_CALIBRATION])
                self._alignments[user] = _alignment(grid, self.oversampling, stream, out, margin)


def _alignment(
    grid: Grid, oversampling: int, stream: np.ndarray, out: np.ndarray, margin: int
) -> _Alignment:
    """The delay is where `out` best matches `stream`, and the lead is where it repeats itself."""
    size = fft.next_fast_len(len(out))
    match = fft.ifft(fft.fft(out, size) * fft.fft(stream, size).conj())[: 2 * margin + 1]
    alike = np.abs(match).max() > _LEAST_MATCH * np.linalg.norm(out) * np.linalg.norm(stream)
    delay = int(np.argmax(np.abs(match))) - margin if alike else 0
    leads = np.arange(oversampling * int(grid.prefix.min()))
    if not len(leads):
        return _Alignment(delay)
    before = (oversampling * grid.body_starts + margin + delay - 1)[:, None] - leads
    transient = np.mean(
        np.abs(out[before] - out[before + oversampling * grid.fft_size]) ** 2, axis=0
    )
    # The least lead that is about as good as any leaves the most prefix for a long response.
    enough = 2 * transient.min() + _NO_TRANSIENT * np.mean(np.abs(out) ** 2)
    return _Alignment(delay, int(np.argmax(transient <= enough)))
