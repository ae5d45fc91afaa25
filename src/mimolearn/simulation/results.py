"""What a sweep returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from ..errors import InputError
from ..text_table import text_table
from .experiment import Counts, Payload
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
        cls, receiver: str, snr_db: float, trials: Sequence[Counts], payload: Payload
    ) -> Self:
        errors, bit_errors, position_errors = (
            np.array([each[n] for each in trials]) for n in range(3)
        )
        edges = payload.position_edges().tolist()
        by_position = tuple(
            ErrorRate(edges[n], edges[n + 1], *_rate(position_errors[:, n], symbols))
            for n, symbols in enumerate(payload.position_symbols().tolist())
            if symbols
        )
        return cls(
            receiver,
            snr_db,
            payload.pilot_length,
            len(errors),
            *_rate(errors.sum(axis=1), payload.symbols),
            *_rate(bit_errors.sum(axis=1), payload.symbols * payload.bits_per_symbol),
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
        return rates_table([{}], [self])


def rates_table(settings: Sequence[Mapping[str, float]], results: Sequence[Result]) -> str:
    """The rows of all results as text, each led by the values of its result's setting."""
    header = ["receiver", "SNR (dB)", "trials", "errors", "SER", "95% interval", "BER"]
    lines = [
        [
            *(f"{value:g}" for value in setting.values()),
            *(row.receiver, f"{row.snr_db:g}", row.trials, row.errors),
            _shown(row.ser, row.ser_high),
            f"[{row.ser_low:.2e}, {row.ser_high:.2e}]",
            _shown(row.ber, row.ber_high),
        ]
        for setting, result in zip(settings, results, strict=True)
        for row in result.rows
    ]
    return text_table([*settings[0], *header], lines, left=["receiver", "95% interval"])


def _shown(rate: float, high: float) -> str:
    return f"{rate:.2e}" if rate else f"< {high:.2e}"
