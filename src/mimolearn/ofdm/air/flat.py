"""OFDM slots through a channel without delays, whose symbol times are the slots' samples."""

from typing import Any

import numpy as np

from ..._checks import as_complex, shaped
from ...capabilities import offers
from ...channels.batches import matrix_at
from ...channels.draws import ChannelDraw
from ...hardware.oscillators import Oscillators
from ..grid import Grid
from .motion import chebyshev_nodes, node_weights

_NODES = 8  # in an FFT window: exact to 1e-5 up to a Doppler shift of half a subcarrier


class FlatAir:
    """One draw of a narrowband channel, with the users' (K,) `amplitudes` and oscillators."""

    def __init__(
        self,
        draw: ChannelDraw,
        channel: Any,
        amplitudes: np.ndarray,
        oscillators: Oscillators | None,
        dtype: np.dtype,
    ) -> None:
        self._draw: Any = draw
        self._channel, self._amplitudes = channel, amplitudes
        self._oscillators, self._dtype = oscillators, dtype

    def power(self, grid: Grid) -> np.ndarray:
        """Each antenna's mean power from users who send at unit power."""
        form = self._draw.path_form() if offers(self._draw, "path_form") else None
        if form is None:
            return np.abs(matrix_at(self._channel, self._draw, 0)) ** 2 @ self._amplitudes**2
        by_row = np.resize(self._amplitudes, len(form.mixing) // 2).repeat(2)
        return by_row**2 @ form.mixing[:, ::2] ** 2

    def send(self, grid: Grid, sent: np.ndarray, time: int) -> np.ndarray:
        """The noise-free (length, N) samples for (length, K) ones that start at `time`."""
        name, factors = "the channel's output", self._factors(time, grid.length)
        received = as_complex(self._draw.apply(sent * factors, time), name, self._dtype)
        # A user's own array is not written to.
        return shaped(received, (grid.length, self._channel.antennas), name).copy()

    def response(self, grid: Grid, time: int) -> np.ndarray:
        """Its mean over each symbol's FFT window, on the used subcarriers: shape (S, U, N, K)."""
        size, means = grid.fft_size, []
        nodes = np.unique(chebyshev_nodes(size, _NODES).round().clip(0, size - 1).astype(int))
        weights = node_weights(nodes, size) / size
        for start in (time + grid.body_starts).tolist():
            matrices = [matrix_at(self._channel, self._draw, start + n) for n in nodes.tolist()]
            means.append(np.einsum("rk,rnk->nk", weights @ self._factors(start, size), matrices))
        flat = np.array(means, self._dtype)[:, None]
        return np.broadcast_to(flat, (grid.symbols, len(grid.used), *flat.shape[2:]))

    def _factors(self, time: int, length: int) -> np.ndarray:
        own = self._oscillators
        phasors = np.ones((length, 1)) if own is None else own.phasors(time, length)
        return (phasors * self._amplitudes).astype(self._dtype)
