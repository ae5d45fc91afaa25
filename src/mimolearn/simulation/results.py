"""What a sweep returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from ..errors import InputError
from ..narrowband.trial import Counts, Schedule
from .intervals import error_interval

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "receiver", "snr_db", "pilot_length", "trials", "errors", "symbols", "ser", "ser_low",
    "ser_high", "bit_errors", "bits", "ber", "ber_low", "ber_high",
)  # fmt: skip


@dataclass(frozen=True)
class ErrorRate:
    """Symbol errors from `start` to before `stop` data symbols after the last pilot."""

    start: int
    stop: int
    errors: int
    symbols: int
    ser: float
    ser_low: float
    ser_high: float


@dataclass(frozen=True)
class Row:
    """One receiver at one SNR. `*_low` and `*_high` bound a 95% interval (see `error_interval`).

    Attributes
    ----------
    error_counts, bit_error_counts : integer arrays, shape (trials, K)
    by_position : tuple of ErrorRate
        One for each of the sweep's `position_bins` that holds symbols.
    """

    receiver: str
    snr_db: float
    pilot_length: int
    trials: int
    errors: int
    symbols: int
    ser: float
    ser_low: float
    ser_high: float
    bit_errors: int
    bits: int
    ber: float
    ber_low: float
    ber_high: float
    by_position: tuple[ErrorRate, ...] = field(repr=False)
    error_counts: np.ndarray = field(repr=False, compare=False)
    bit_error_counts: np.ndarray = field(repr=False, compare=False)

    @classmethod
    def from_counts(
        cls,
        receiver: str,
        snr_db: float,
        trials: Sequence[Counts],
        schedule: Schedule,
        bits_per_symbol: int,
    ) -> Self:
        errors, bit_errors, position_errors = (np.array(part) for part in zip(*trials, strict=True))
        users = errors.shape[1]
        size = users * schedule.data_length * schedule.frames
        edges = schedule.position_edges().tolist()
        by_position = tuple(
            ErrorRate(edges[n], edges[n + 1], *_rate(position_errors[:, n], users * length))
            for n, length in enumerate(schedule.position_lengths().tolist())
            if length
        )
        return cls(
            receiver,
            snr_db,
            schedule.pilot_length,
            len(errors),
            *_rate(errors.sum(axis=1), size),
            *_rate(bit_errors.sum(axis=1), size * bits_per_symbol),
            by_position,
            errors,
            bit_errors,
        )


def _rate(errors: np.ndarray, size: int) -> tuple[int, int, float, float, float]:
    wrong, sent = int(errors.sum()), size * len(errors)
    return wrong, sent, wrong / sent, *error_interval(errors, size)


@dataclass(frozen=True)
class Result:
    """The rows of a sweep, by receiver and then by SNR, and the seed that repeats it."""

    rows: list[Row]
    seed: int

    def row(self, receiver: str, snr_db: float | None = None) -> Row:
        """The row of one receiver; `snr_db` can be left out if only one was run."""
        found = [r for r in self.rows if r.receiver == receiver and snr_db in (None, r.snr_db)]
        if len(found) != 1:
            raise InputError(f"{len(found)} rows have receiver={receiver!r} and snr_db={snr_db}")
        return found[0]

    def to_frame(self) -> "pd.DataFrame":
        """The rows as a pandas table."""
        import pandas as pd

        return pd.DataFrame(
            [[getattr(r, name) for name in COLUMNS] for r in self.rows], columns=COLUMNS
        )

    def __str__(self) -> str:
        width = max(len("receiver"), *(len(row.receiver) for row in self.rows))
        lines = [
            f"{'receiver':<{width}}  SNR (dB)  trials    errors  {'SER':>10}"
            f"  {'95% interval':<20}  {'BER':>10}"
        ]
        for row in self.rows:
            lines.append(
                f"{row.receiver:<{width}}  {row.snr_db:8g}  {row.trials:6}  {row.errors:8}"
                f"  {_shown(row.ser, row.ser_high)}  [{row.ser_low:.2e}, {row.ser_high:.2e}]"
                f"  {_shown(row.ber, row.ber_high)}"
            )
        return "\n".join(lines)


def _shown(rate: float, high: float) -> str:
    return f"{rate:10.2e}" if rate else f"< {high:.2e}"
