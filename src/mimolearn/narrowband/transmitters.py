"""The users' IQ modulators and amplifiers, scaled so that each user sends at unit mean power."""

from collections.abc import Callable
from typing import Any

import numpy as np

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
from ..modulation import Constellation

_SEGMENT = 4096  # rows that one copy of an amplifier with state sends: a multiple of any order
_CALIBRATION, _SEGMENTS, _PILOTS = range(3)  # keep an amplifier's noise apart in these uses

Symbols = Callable[[int, int, Constellation], np.ndarray]  # from a first row and a length


class Transmitters:
    """Turns symbols into the amplifiers' outputs.

    An amplifier that is not `memoryless` may have memory or noise. Its output is still a function
    of the row alone: rows are cut into fixed segments, and each goes to a fresh copy with its own
    seed, between the rows before and after it.

    Parameters
    ----------
    imbalance : complex array of shape (K,)
        The gain of each user's Q branch over that of its I branch.
    key : int
        Seeds the amplifiers' noise.

    Attributes
    ----------
    points : complex array of shape (K, order)
        Each user's distorted constellation, at unit mean power.
    tabulated : bool
        Whether `points` says all.
    """

    def __init__(
        self, amplifier: Any, constellation: Constellation, imbalance: np.ndarray, key: int
    ) -> None:
        users = len(imbalance)
        self.amplifiers = per_user_amplifiers(amplifier, users)
        self.constellation, self._imbalance, self._key = constellation, imbalance, key
        self.tabulated = all(map(is_memoryless, self.amplifiers))
        self._last: tuple[int, Constellation, np.ndarray] | None = None  # a segment and its output
        labels = np.arange(constellation.order)
        if not self.tabulated:  # memory or noise shows only on a long, shuffled run
            labels = np.random.default_rng(0).permutation(np.resize(labels, _SEGMENT))
            self._margin = max(map(memory_of, self.amplifiers))
        symbols = np.tile(constellation.points[labels, None], users)
        distorted = self._distort(symbols, [_CALIBRATION])
        self._rms = np.sqrt(np.mean(np.abs(distorted) ** 2, axis=0))
        if not self._rms.all():
            raise InputError(f"the amplifier of user {np.argmin(self._rms)} puts out no power")
        by_label = distorted[np.argsort(labels)].reshape(constellation.order, -1, users)
        self.points = np.ascontiguousarray((by_label.mean(axis=1) / self._rms).T)

    def amplify(
        self, indices: np.ndarray, constellation: Constellation, row: int, table: Symbols
    ) -> np.ndarray:
        """The output for `indices`, which are the rows of `table` from `row` on."""
        if self.tabulated and constellation is self.constellation:
            return self.points[np.arange(len(self.points)), indices]
        if self.tabulated or not len(indices):
            return self.amplify_pilots(constellation.points[indices], row, table)
        first, skipped = divmod(row, _SEGMENT)
        numbers = range(first, (row + len(indices) - 1) // _SEGMENT + 1)
        segments = [self._segment(number, constellation, table) for number in numbers]
        return np.concatenate(segments)[skipped : skipped + len(indices)]

    def amplify_pilots(self, symbols: np.ndarray, row: int, table: Symbols) -> np.ndarray:
        """The output for any (T, K) symbols, sent in place of the rows from `row` on."""
        if not len(symbols):
            return symbols.copy()
        if self.tabulated:
            return self._distort(symbols, []) / self._rms
        before = table(row - self._margin, self._margin, self.constellation)
        after = table(row + len(symbols), self._margin, self.constellation)
        return self._inner(np.concatenate([before, symbols, after]), _PILOTS, row)

    def _segment(self, number: int, constellation: Constellation, table: Symbols) -> np.ndarray:
        if self._last is None or self._last[:2] != (number, constellation):
            row = number * _SEGMENT
            symbols = table(row - self._margin, _SEGMENT + 2 * self._margin, constellation)
            self._last = number, constellation, self._inner(symbols, _SEGMENTS, row)
        return self._last[2]

    def _inner(self, symbols: np.ndarray, use: int, row: int) -> np.ndarray:
        """The output without its margins."""
        distorted = self._distort(symbols, [use, self._key, row % 2**64])
        return distorted[self._margin : len(symbols) - self._margin] / self._rms

    def _distort(self, symbols: np.ndarray, seed: list[int]) -> np.ndarray:
        out = (
            imbalanced(symbols, self._imbalance) if np.any(self._imbalance != 1) else symbols.copy()
        )
        for user, amplifier in enumerate(self.amplifiers):
            if amplifier is not None:
                own = amplifier if self.tabulated else reseeded_copy(amplifier, [user, *seed])
                drive = positive_number(getattr(own, "input_rms", 1), "the amplifier's input_rms")
                out[:, user] = amplified(own, drive * out[:, user])
        return out
