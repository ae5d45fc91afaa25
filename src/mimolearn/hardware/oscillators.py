"""Each user's carrier offset and phase noise, as a function of symbol time alone."""

import numpy as np

from .. import _kernels

_SEGMENT = 2**10  # symbols between checkpoints; fewer would spend the time on the checkpoints
_PERIOD = 2**60  # the walk returns to 0 here, which takes under 0.1% of any simulated variance


class Oscillators:
    """exp(j (2 pi carrier_offset t + phase_noise W(t))), for a standard Wiener process W.

    W(0) = 0. Checkpoints of W come from Levy's midpoint construction and a Brownian bridge joins
    them, so any time can be reached at the same cost, and always has the same phase.

    Parameters
    ----------
    carrier_offset : array of shape (K,)
        In cycles a symbol.
    phase_noise : array of shape (K,)
        In radians rms a symbol.
    key : int
        Of the counter-based generator.
    """

    def __init__(self, carrier_offset: np.ndarray, phase_noise: np.ndarray, key: int) -> None:
        self.carrier_offset, self.phase_noise, self.key = carrier_offset, phase_noise, key
        self._last: tuple[int, np.ndarray] | None = None  # a segment's number and its walk

    def phasors(self, start: int, length: int) -> np.ndarray:
        """The (T, K) factors for `length` symbols from time `start`."""
        times = np.arange(start, start + length)
        phases = 2 * np.pi * (np.outer(times, self.carrier_offset) % 1)
        if length and self.phase_noise.any():
            first, skipped = divmod(start, _SEGMENT)
            walks = [self._segment(n) for n in range(first, (start + length - 1) // _SEGMENT + 1)]
            phases += self.phase_noise * np.concatenate(walks)[skipped : skipped + length]
        return np.exp(1j * phases)

    def _segment(self, number: int) -> np.ndarray:
        if self._last is None or self._last[0] != number:
            start = number * _SEGMENT % _PERIOD
            before, after = self._checkpoints(start)
            steps = self._normals(_PERIOD + start, _SEGMENT)
            steps += (after - before) / _SEGMENT - steps.mean(axis=0)
            self._last = number, before + np.cumsum(steps, axis=0) - steps
        return self._last[1]

    def _checkpoints(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        """W at both ends of the segment from `start`, by halving the interval that holds it."""
        before = after = np.zeros(len(self.phase_noise))
        width = _PERIOD
        while width > _SEGMENT:
            node = (_PERIOD + start) // width  # the interval's number in a binary heap
            middle = (before + after + width**0.5 * self._normals(node, 1)[0]) / 2
            width //= 2
            before, after = (middle, after) if start & width else (before, middle)
        return before, after

    def _normals(self, row: int, rows: int) -> np.ndarray:
        pairs = np.zeros((rows, 2 * len(self.phase_noise)))
        _kernels.common.add_noise(pairs, self.key, row, 2.0)
        return pairs[:, ::2]
