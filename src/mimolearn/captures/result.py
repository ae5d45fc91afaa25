"""What `detect` found."""

from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from .outputs import Arrays
from .scorecard import Scorecard
from .source import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Detected:
    """The T rows of data that K users sent in a capture. Printing it gives a table of the users.

    Attributes
    ----------
    indices, symbols, llr : arrays, shapes (T, K), (T, K) and (T, K, bits)
        Decisions, complex64 estimates, and float32 log P(1)/P(0). Absent with ``keep=False``.
    lost : bool array of shape (T, K)
        The decisions that cannot be trusted. Absent with ``keep=False``.
    predicted_ser : array of shape (K,)
        The symbol error rate that the receiver expects. It needs no truth.
    locked : bool array of shape (K,)
        Whether lock held throughout.
    first_lost : array of shape (K,)
        The row near which lock was first lost, or -1.
    frame_starts : array of shape (frames,)
        Each frame's first sample in the capture.
    frame_grids : array of shape (frames,); None without a grid
        Each frame's grid, by its number in the cycle.
    evm : array of shape (K,)
        As a ratio, against the truth if it was given, and otherwise the decisions.
    symbol_errors, bit_errors, ser : arrays of shape (K,); None without the truth
    rows : int
        T.
    receiver
        As it was after the last symbol.
    notes, warnings : lists of str
        What was found and corrected, and reasons to distrust the symbols.
    """

    def __init__(
        self, source: Source, card: Scorecard, arrays: Arrays | None, notes: list[str]
    ) -> None:
        self.rows, self.frame_starts = card.rows, source.frame_starts
        self.frame_grids: np.ndarray | None = getattr(source, "frame_grids", None)
        self.receiver = source.receiver
        self.predicted_ser, self.evm = card.predicted_ser, card.evm
        self.locked, self.first_lost = card.lost_rows == 0, card.first_lost
        self.symbol_errors = card.symbol_errors if card.truth else None
        self.bit_errors = card.bit_errors if card.truth else None
        self.ser = card.symbol_errors / card.rows if card.truth else None
        self.notes, self.warnings = notes, _warnings(card, source)
        self._source, self._arrays, self._table = source, arrays, card.table()

    @property
    def indices(self) -> np.ndarray:
        return self._kept().indices

    @property
    def symbols(self) -> np.ndarray:
        return self._kept().symbols

    @property
    def llr(self) -> np.ndarray:
        return self._kept().llr

    @property
    def lost(self) -> np.ndarray:
        return self._kept().lost

    def plot(self) -> "Figure":
        """What the receiver learned of each user, over the last samples or the last frame."""
        return self._source.plot(self.evm)

    def __repr__(self) -> str:
        return self._table

    def _kept(self) -> Arrays:
        if self._arrays is None:
            raise _NotKept("the decisions were not kept in memory, since `keep` was False")
        return self._arrays


class _NotKept(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` and debuggers work."""


def _warnings(card: Scorecard, source: Source) -> list[str]:
    warnings = []
    if card.unused_points >= max(card.qam.order // 4, 1):
        warnings.append(
            f"{card.unused_points} of the {card.qam.order} points hardly occur; "
            "if the data is random, `constellation` is too high"
        )
    for cause in np.unique(card.first_cause[card.first_cause > 0]):
        users = ", ".join(map(str, np.flatnonzero(card.first_cause == cause)))
        warnings.append(
            f"lock was lost (user {users}), so the symbols marked LOST are unreliable. "
            + source.lock_advice[cause]
        )
    return warnings
