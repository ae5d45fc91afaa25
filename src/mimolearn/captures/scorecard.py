"""What a run over a capture showed of each user, in memory that does not grow."""

import numpy as np

from ..modulation import Constellation, predicted_errors
from ..text_table import text_table
from .sent import Truth
from .source import Block

_RARE = 10  # a point hardly occurs if the average one is decided this many times as often


class Scorecard:
    """Counts EVM, errors and lost lock. EVM is against the truth if given, else the decisions."""

    def __init__(self, qam: Constellation, users: int, truth: Truth | None) -> None:
        self.qam, self.truth, self.rows = qam, truth, 0
        self.symbol_errors, self.bit_errors, self.lost_rows = np.zeros((3, users), np.int64)
        self.first_lost, self.first_cause = np.full(users, -1), np.zeros(users, int)
        self._squares, self._predicted_errors = np.zeros((2, users))
        self._uses = np.zeros(qam.order, np.int64)

    def add(self, block: Block) -> None:
        decided, count = block.indices, len(block.indices)
        sent = self.truth.read(self.rows, self.rows + count) if self.truth else decided
        self._squares += np.sum(np.abs(block.symbols - self.qam.points[sent]) ** 2, axis=0)
        self.symbol_errors += np.sum(sent != decided, axis=0)
        self.bit_errors += np.bitwise_count(sent ^ decided).sum(axis=0, dtype=np.int64)
        self._predicted_errors += predicted_errors(block.llr, self.qam.bits(decided)).sum(axis=0)
        if block.lost.any():
            first = (block.lost > 0).argmax(axis=0)
            new = np.flatnonzero(block.lost.any(axis=0) & (self.first_lost < 0))
            self.first_lost[new], self.first_cause[new] = (
                self.rows + first[new],
                block.lost[first[new], new],
            )
            self.lost_rows += np.count_nonzero(block.lost, axis=0)
        self._uses += np.bincount(decided.ravel(), minlength=self.qam.order)
        self.rows += count

    @property
    def evm(self) -> np.ndarray:
        return np.sqrt(self._squares / self.rows)

    @property
    def predicted_ser(self) -> np.ndarray:
        return self._predicted_errors / self.rows

    @property
    def unused_points(self) -> int:
        """Learned curves can fit data of a lower order to some of the points, with a good EVM."""
        usual = self._uses.mean()
        return int(np.sum(self._uses < usual / _RARE)) if usual >= _RARE else 0

    def table(self) -> str:
        header = ["user", "symbols", "EVM %", "EVM dB"]
        header += ["errors", "SER", "BER"] if self.truth else []
        header += ["predicted SER", "lock"]
        users = np.arange(len(self.evm))
        lines = [self._line(str(k), users[k : k + 1]) for k in users]
        return text_table(header, [*lines, self._line("all", users)], left=["lock"])

    def _line(self, label: str, users: np.ndarray) -> list[str]:
        symbols = self.rows * len(users)
        evm = max(np.sqrt(self._squares[users].sum() / symbols), 1e-15)
        cells = [label, str(symbols), f"{100 * evm:.1f}", f"{20 * np.log10(evm):.1f}"]
        if self.truth:
            errors, bits = self.symbol_errors[users].sum(), symbols * self.qam.bits_per_symbol
            cells += [str(errors), f"{errors / symbols:.2e}"]
            cells += [f"{self.bit_errors[users].sum() / bits:.2e}"]
        cells.append(f"{self.predicted_ser[users].mean():.1e}")
        lost = self.lost_rows[users].sum()
        if not lost:
            return [*cells, "held"]
        first = min(row for row in self.first_lost[users] if row >= 0)
        return [*cells, f"LOST for {lost} symbols, first near row {first}"]
