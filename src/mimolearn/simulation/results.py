"""What a sweep returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..errors import InputError
from ..text_table import text_table
from .estimates import Estimator
from .experiment import Counts, Payload

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "receiver", "snr_db", "pilot_length", "trials", "errors", "symbols", "ser", "ser_low",
    "ser_high", "bit_errors", "bits", "ber", "ber_low", "ber_high", "rate", "rate_low", "rate_high",
    "nmse", "nmse_low", "nmse_high",
)  # fmt: skip
_QUALITY = {"aclr_db": "ACLR (dB)", "evm_db": "EVM (dB)"}  # columns that only OFDM has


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
    """One receiver at one SNR. `*_low` and `*_high` bound a 95% interval.

    `errors`, `symbols`, `bit_errors` and `bits` are raw counts. The rates estimate means over the
    channel's draws, so they are the counts' ratios only under uniform sampling.

    Attributes
    ----------
    rate : float or None
        The bits a symbol that a user's LLRs support; None for a receiver without LLRs.
    nmse : float or None
        Of the channel's estimate; None for a receiver without one.
    aclr_db, evm_db : float or None
        The worst user's, for an OFDM uplink with amplifiers or IQ imbalance.
    aclr_db_by_user, evm_db_by_user : arrays of shape (K,), or None
    ser_by_user, ber_by_user : arrays of shape (K,)
    error_counts, bit_error_counts : integer arrays of shape (trials, K)
    weights : array of shape (trials,)
        Each trial's share in the estimates.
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
    rate: float | None
    rate_low: float | None
    rate_high: float | None
    nmse: float | None
    nmse_low: float | None
    nmse_high: float | None
    by_position: tuple[ErrorRate, ...] = field(repr=False)
    ser_by_user: np.ndarray = field(repr=False, compare=False)
    ber_by_user: np.ndarray = field(repr=False, compare=False)
    weights: np.ndarray = field(repr=False, compare=False)
    error_counts: np.ndarray = field(repr=False, compare=False)
    bit_error_counts: np.ndarray = field(repr=False, compare=False)
    aclr_db_by_user: np.ndarray | None = field(default=None, repr=False, compare=False)
    evm_db_by_user: np.ndarray | None = field(default=None, repr=False, compare=False)

    @property
    def aclr_db(self) -> float | None:
        return None if self.aclr_db_by_user is None else float(self.aclr_db_by_user.min())

    @property
    def evm_db(self) -> float | None:
        return None if self.evm_db_by_user is None else float(self.evm_db_by_user.max())

    @classmethod
    def from_counts(
        cls, receiver: str, snr_db: float, trials: Sequence[Counts], payload: Payload
    ) -> Self:
        errors, bit_errors, position_errors = (
            np.array([each[n] for each in trials]) for n in range(3)
        )
        estimator = Estimator([each.choice for each in trials], errors.sum(axis=1))

        def counted(wrong: np.ndarray, size: int) -> tuple[int, int, float, float, float]:
            return int(wrong.sum()), size * len(wrong), *estimator.error_rate(wrong, size)

        def measured(values: list[float], most: float) -> tuple[Any, Any, Any]:
            if np.isnan(array := np.array(values)).any():
                return None, None, None
            low, high = estimator.interval(array)
            return min(float(estimator.mean(array)), most), min(low, most), min(high, most)

        edges, width = payload.position_edges().tolist(), payload.bits_per_symbol
        by_position = tuple(
            ErrorRate(edges[n], edges[n + 1], *counted(position_errors[:, n], symbols))
            for n, symbols in enumerate(payload.position_symbols().tolist())
            if symbols
        )
        own_symbols = payload.symbols / payload.users
        return cls(
            receiver,
            snr_db,
            payload.pilot_length,
            len(errors),
            *counted(errors.sum(axis=1), payload.symbols),
            *counted(bit_errors.sum(axis=1), payload.symbols * width),
            *measured([each.rate for each in trials], width),
            *measured([each.nmse for each in trials], np.inf),
            by_position,
            np.minimum(estimator.mean(errors) / own_symbols, 1),
            np.minimum(estimator.mean(bit_errors) / own_symbols / width, 1),
            estimator.weights,
            errors,
            bit_errors,
            *_aclr_and_evm(trials),
        )


def _aclr_and_evm(trials: Sequence[Counts]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """In dB. They do not depend on the channel's draw, so the trials need no weights."""
    measured = [each.quality for each in trials if each.quality is not None]
    if not measured:
        return None, None
    with np.errstate(divide="ignore"):
        leakage, error = 10 * np.log10(np.mean(measured, axis=0))
    return None if np.isnan(leakage).any() else -leakage, error


def _quality_columns(row: Row) -> dict[str, float]:
    """The worst user's ACLR and EVM, and then each user's."""
    columns = {name: getattr(row, name) for name in _QUALITY if getattr(row, name) is not None}
    return columns | {
        f"{name}_user_{user}": value
        for name in columns
        for user, value in enumerate(getattr(row, f"{name}_by_user"))
    }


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

        rows = [[getattr(r, name) for name in COLUMNS] for r in self.rows]
        optional = {name: float for name in COLUMNS if name.startswith(("rate", "nmse"))}
        table = pd.DataFrame(rows, columns=COLUMNS).astype(optional)
        return table.join(pd.DataFrame(map(_quality_columns, self.rows)))

    def __str__(self) -> str:
        return rates_table([{}], [self])


def rates_table(settings: Sequence[Mapping[str, float]], results: Sequence[Result]) -> str:
    """The rows of all results as text, each led by the values of its result's setting."""
    header = ["receiver", "SNR (dB)", "trials", "errors", "SER", "95% interval", "BER", "rate"]
    rows = [row for result in results for row in result.rows]
    more = [name for name in _QUALITY if any(getattr(row, name) is not None for row in rows)]
    header += [_QUALITY[name] for name in more]
    lines = [
        [
            *(f"{value:g}" for value in setting.values()),
            *(row.receiver, f"{row.snr_db:g}", row.trials, row.errors),
            _shown(row.ser, row.ser_high),
            f"[{row.ser_low:.2e}, {row.ser_high:.2e}]",
            _shown(row.ber, row.ber_high),
            "-" if row.rate is None else f"{row.rate:.3f}",
            *("-" if getattr(row, name) is None else f"{getattr(row, name):.1f}" for name in more),
        ]
        for setting, result in zip(settings, results, strict=True)
        for row in result.rows
    ]
    return text_table([*settings[0], *header], lines, left=["receiver", "95% interval"])


def _shown(rate: float, high: float) -> str:
    return f"{rate:.2e}" if rate else f"< {high:.2e}"
