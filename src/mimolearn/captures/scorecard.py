"""What a run over a capture showed of each user, in memory that does not grow."""

from collections import deque

import numpy as np

from ..io.recordings.captures import Truth
from ..modulation import Constellation
from .playback import Block

_KEPT_BLOCKS = 8


class Scorecard:
    """Counts EVM, errors and lost lock. EVM is against the truth if given, else the decisions."""

    def __init__(self, qam: Constellation, users: int, truth: Truth | None) -> None:
        self.qam, self.truth, self.rows = qam, truth, 0
        self.symbol_errors, self.bit_errors, self.lost_rows = np.zeros((3, users), np.int64)
        self.first_lost = np.full(users, -1)
        self.latest: deque[np.ndarray] = deque(maxlen=_KEPT_BLOCKS)
        self._squares, self._uses = np.zeros(users), np.zeros(qam.order, np.int64)

    def add(self, block: Block) -> None:
        found, count = block.detection, len(block.detection.indices)
        sent = self.truth.read(self.rows, self.rows + count) if self.truth else found.indices
        self._squares += np.sum(np.abs(found.symbols - self.qam.points[sent]) ** 2, axis=0)
        self.symbol_errors += np.sum(sent != found.indices, axis=0)
        self.bit_errors += np.bitwise_count(sent ^ found.indices).sum(axis=0, dtype=np.int64)
        self.first_lost[block.lost & (self.first_lost < 0)] = self.rows
        self.lost_rows += count * block.lost
        self._uses += np.bincount(found.indices.ravel(), minlength=self.qam.order)
        self.latest.append(found.distorted)
        self.rows += count

    @property
    def evm(self) -> np.ndarray:
        return np.sqrt(self._squares / self.rows)

    @property
    def unused_points(self) -> int:
        """Learned curves can fit data of a lower order to some of the points, with a good EVM."""
        usual = self._uses.mean()
        return int(np.sum(self._uses < usual / 10)) if usual >= 10 else 0

    def table(self) -> str:
        header = ["user", "symbols", "EVM %", "EVM dB"]
        header += ["errors", "SER", "BER"] if self.truth else []
        users = np.arange(len(self.evm))
        lines = [[*header, "lock"], *(self._line(str(k), users[k : k + 1]) for k in users)]
        lines.append(self._line("all", users))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        widths[-1] = 0
        return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)

    def _line(self, label: str, users: np.ndarray) -> list[str]:
        symbols = self.rows * len(users)
        evm = max(np.sqrt(self._squares[users].sum() / symbols), 1e-15)
        cells = [label, str(symbols), f"{100 * evm:.1f}", f"{20 * np.log10(evm):.1f}"]
        if self.truth:
            errors, bits = self.symbol_errors[users].sum(), symbols * self.qam.bits_per_symbol
            cells += [str(errors), f"{errors / symbols:.2e}"]
            cells += [f"{self.bit_errors[users].sum() / bits:.2e}"]
        lost = self.lost_rows[users].sum()
        if not lost:
            return [*cells, "held"]
        first = min(row for row in self.first_lost[users] if row >= 0)
        return [*cells, f"LOST for {lost} symbols, first near row {first}"]
