"""OFDM slots through a channel with delays and Doppler."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._checks import as_complex, as_doubles, finite, real_number
from ...channels.draws import MultipathDraw
from ...errors import InputError
from ...hardware.oscillators import Oscillators
from ..grid import Grid
from ..rows import combined, energies, scale
from ..spectra import samples_of, signed_bins, spectra_of, used_bins
from .echoes import Echoes
from .motion import chebyshev_nodes, node_count, node_weights, stretches


class _Stretch(NamedTuple):
    symbols: slice
    samples: slice
    gains: np.ndarray  # (nodes, K, P, N)
    weights: np.ndarray  # (nodes, samples)


class MultipathAir:
    """One draw of a multipath channel, with the users' (K,) `amplitudes` and oscillators.

    `send` takes the slots in turn, since each echoes in the next. Silence precedes the first.
    """

    def __init__(
        self,
        draw: MultipathDraw,
        grid: Grid,
        antennas: int,
        amplitudes: np.ndarray,
        oscillators: Oscillators | None,
        dtype: np.dtype,
    ) -> None:
        assert grid.spacing_hz is not None
        self._draw, self._oscillators, self._dtype = draw, oscillators, dtype
        self._antennas, self._amplitudes = antennas, amplitudes
        self._size, self._rate = grid.fft_size, grid.fft_size * grid.spacing_hz
        delays = as_doubles(draw.delays_s, "the draw's delays_s", ndim=2) * self._rate
        if len(delays) != grid.users or not delays.size or delays.min() < 0:
            raise InputError("the draw's delays_s must have shape (users, paths), none negative")
        doppler_hz = real_number(draw.doppler_hz, "the draw's doppler_hz", least=0)
        require_within_grid(grid, delays.max() / self._rate, doppler_hz)
        self._doppler = doppler_hz / self._rate
        # Oscillators are applied on arrival, so each path is turned back by its delay.
        offsets = 0 if oscillators is None else oscillators.carrier_offset[:, None]
        self._scales = amplitudes[:, None] * np.exp(-2j * np.pi * offsets * delays)
        distinct = delays[:1] if np.all(delays == delays[0]) else delays
        cycles = signed_bins(self._size)[:, None] / self._size * distinct[:, None]
        ramps = np.exp(-2j * np.pi * cycles).astype(dtype)
        self._ramps = np.broadcast_to(ramps, (grid.users, *ramps.shape[1:]))  # (K, F, P)
        self._echoes = Echoes(delays, self._size, dtype)
        kept = self._echoes.reach // self._size + 1  # symbols that can reach the next slot
        self._past = np.zeros((kept, self._size, grid.users), dtype), np.zeros(kept, np.int64)

    def power(self, grid: Grid) -> np.ndarray:
        """Each antenna's mean power from users who send at unit power."""
        if self._doppler:
            return self._draw.antenna_power @ self._amplitudes**2
        in_band = self._still_response[used_bins(grid)]
        return energies(in_band)[1].sum(axis=0) / len(in_band)

    def send(self, grid: Grid, sent: np.ndarray, time: int) -> np.ndarray:
        """The noise-free (length, N) samples for (length, K) ones that start at `time`."""
        spectra = spectra_of(sent, grid.body_starts, self._size)
        echoes = self._echoes_of(spectra, grid.prefix)
        phasors, pieces = self._phasors(time, grid.length), list[Any]()
        for symbols, samples, gains, weights in self._stretches(grid, time):
            total = None
            for users in self._sharing_a_phase():
                own = None
                for at_node, weight in zip(gains, weights, strict=True):
                    term = self._cyclic(spectra[symbols], grid.prefix[symbols], at_node, users)
                    _add_echoes(term, samples.start, *echoes, at_node, users)
                    if self._doppler:
                        scale(term, weight[:, None])
                    own = _added(own, term)
                assert own is not None
                if phasors is not None:
                    own *= phasors[samples, users.start, None]
                total = _added(total, own)
            pieces.append(total)
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def response(self, grid: Grid, time: int) -> np.ndarray:
        """Its mean over each symbol's FFT window, on the used subcarriers: shape (S, U, N, K)."""
        bins, phasors = used_bins(grid), self._phasors(time, grid.length)
        shape = (grid.symbols, len(bins), self._antennas, grid.users)
        if phasors is None and not self._doppler:
            return np.broadcast_to(self._still_response[bins].transpose(0, 2, 1).copy(), shape)
        if phasors is None:
            phasors = np.ones((grid.length, grid.users), self._dtype)
        response, ramps = np.empty(shape, self._dtype), self._ramps[:, bins]
        for symbols, samples, gains, weights in self._stretches(grid, time):
            for symbol in range(symbols.start, symbols.stop):
                window = grid.body_starts[symbol] + np.arange(self._size)
                shares = weights[:, window - samples.start] @ phasors[window] / self._size
                mean = np.einsum("rk,rkpn->kpn", shares, gains)
                response[symbol] = (ramps @ mean).transpose(1, 2, 0)
        return response

    def _cyclic(
        self, spectra: np.ndarray, prefix: np.ndarray, gains: np.ndarray, users: slice
    ) -> np.ndarray:
        """These users' samples through fixed gains, if each symbol had always been on air."""
        response = self._by_bin(gains, users) if self._doppler else self._still_response
        picked = np.arange(len(self._amplitudes))[users] - users.start * bool(self._doppler)
        mixed = combined(spectra[..., users].swapaxes(0, 1), response, picked)
        return samples_of(mixed.swapaxes(0, 1), prefix, spoil=True)

    def _by_bin(self, gains: np.ndarray, users: slice) -> np.ndarray:
        """The (F, users, N) response of (K, P, N) gains."""
        ramps, gains = self._ramps[users], gains[users]
        response = np.empty((self._size, len(gains), self._antennas), self._dtype)
        np.matmul(ramps, gains, out=response.swapaxes(0, 1))
        return response

    def _echoes_of(self, spectra: np.ndarray, prefix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where symbols start, from those of the slot before on, and `Echoes.signals` there."""
        kept, length = len(self._past[1]), np.sum(prefix + self._size)
        spectra = np.concatenate([self._past[0], spectra])
        prefix = np.concatenate([self._past[1], prefix])
        self._past = spectra[-kept:], prefix[-kept:]
        starts = length - np.cumsum(prefix[:0:-1] + self._size)[::-1]
        return starts, self._echoes.signals(spectra, prefix[1:])

    def _stretches(self, grid: Grid, time: int) -> Iterator[_Stretch]:
        edges = np.append(grid.body_starts - grid.prefix, grid.length).tolist()
        for symbols in stretches(grid, self._doppler):
            first, length = edges[symbols.start], edges[symbols.stop] - edges[symbols.start]
            nodes = chebyshev_nodes(length, node_count(length, self._doppler))
            gains = self._gains(time + first + nodes) if self._doppler else self._still_gains
            weights = node_weights(nodes, length).astype(np.finfo(self._dtype).dtype)
            yield _Stretch(symbols, slice(first, first + length), gains, weights)

    def _gains(self, times: np.ndarray) -> np.ndarray:
        """Shape (T, K, P, N). They are checked, since the draw may be a user's own."""
        name, shape = "the draw's gains", (len(times), self._antennas, *self._scales.shape)
        gains = finite(as_complex(self._draw.gains(times / self._rate), name), name)
        if gains.shape != shape:
            raise InputError(f"{name} must have shape {shape}, got {gains.shape}")
        return np.ascontiguousarray((gains * self._scales).transpose(0, 2, 3, 1), self._dtype)

    @cached_property
    def _still_gains(self) -> np.ndarray:
        return self._gains(np.zeros(1))

    @cached_property
    def _still_response(self) -> np.ndarray:
        return self._by_bin(self._still_gains[0], slice(None))

    def _phasors(self, time: int, length: int) -> np.ndarray | None:
        if self._oscillators is None:
            return None
        return self._oscillators.phasors(time, length).astype(self._dtype)

    def _sharing_a_phase(self) -> list[slice]:
        """Users can be added up before the inverse FFT only if their oscillators agree."""
        users, own = len(self._amplitudes), self._oscillators
        if own is None or not (own.phase_noise.any() or np.ptp(own.carrier_offset)):
            return [slice(0, users)]
        return [slice(user, user + 1) for user in range(users)]


def _added(total: np.ndarray | None, term: np.ndarray) -> np.ndarray:
    """In place, since the arrays are large."""
    return term if total is None else np.add(total, term, out=total)


def _add_echoes(
    samples: np.ndarray,
    first: int,
    starts: np.ndarray,
    signals: np.ndarray,
    gains: np.ndarray,
    users: slice,
) -> None:
    """Add the echoes that fall among `samples`, which begin at sample `first` of the slot."""
    mixing = gains[users].reshape(-1, samples.shape[1])
    for start, signal in zip((starts - first).tolist(), signals, strict=True):
        low, high = max(start, 0), min(start + len(signal), len(samples))
        if low < high:
            paths = signal[low - start : high - start, users]
            samples[low:high] += paths.reshape(high - low, -1) @ mixing


def require_within_grid(grid: Grid, delay_s: float, doppler_hz: float) -> None:
    """Refuse a channel that OFDM could never work on, which usually means wrong units."""
    assert grid.spacing_hz is not None
    slot_s = grid.length / (grid.fft_size * grid.spacing_hz)
    if delay_s > slot_s:
        raise InputError(
            f"the channel's longest delay is {delay_s:.3g} s, but a whole slot lasts only "
            f"{slot_s:.3g} s; delays are in seconds"
        )
    if doppler_hz > 2 * grid.spacing_hz:
        raise InputError(
            f"the channel's Doppler shift of {doppler_hz:.3g} Hz is over twice the grid's "
            f"spacing_hz, {grid.spacing_hz:g}"
        )
