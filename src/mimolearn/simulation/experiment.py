"""What the engine asks of an uplink, whatever its waveform."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from .._checks import real_number, whole_number
from ..errors import InputError
from .memory import Needs
from .sampling import Choice
from .streams import Streams


class Counts(NamedTuple):
    """What a trial returns."""

    errors: np.ndarray  # (K,)
    bit_errors: np.ndarray  # (K,)
    position_errors: np.ndarray  # (bins,)
    rate: float = math.nan  # bits a symbol that the LLRs support, as a mean over the users
    nmse: float = math.nan  # of the channel estimate, as a mean over the users
    choice: Choice = Choice()  # the engine's to fill in
    quality: np.ndarray | None = None  # (2, K): each user's adjacent leakage and squared EVM


@dataclass(frozen=True, kw_only=True)
class Payload:
    """What a trial sends, which turns its counts into rates.

    Each user sends `runs` runs of `run_length` data symbols, and a position counts from the start
    of its run. `position_bins` is a number of equal bins, or their edges.
    """

    users: int
    bits_per_symbol: int
    run_length: int
    runs: int = 1
    pilot_length: int = 0
    position_bins: int | Sequence[int] | None = None

    @property
    def symbols(self) -> int:
        return self.users * self.runs * self.run_length

    @property
    def bins(self) -> int:
        if isinstance(self.position_bins, int):
            return min(self.position_bins, self.run_length)
        return len(self.position_bins) - 1 if self.position_bins else 0

    def position_edges(self) -> np.ndarray:
        """The bins' edges; empty if there are no bins."""
        if isinstance(self.position_bins, int):
            return np.arange(self.bins + 1) * self.run_length // self.bins
        return np.array(self.position_bins or [], np.int64)

    def position_symbols(self) -> np.ndarray:
        """The symbols of all users that fall in each bin."""
        return self.users * self.runs * np.diff(np.minimum(self.position_edges(), self.run_length))

    def no_errors(self) -> Counts:
        errors, bit_errors = np.zeros((2, self.users), np.int64)
        return Counts(errors, bit_errors, np.zeros(self.bins, np.int64))


class Experiment(Protocol):
    """One entry on one uplink, as ``uplink.experiment(entry, **framing)`` returns it.

    Workers get it pickled. If it has a `forecast`, which is a `sampling.Scorer` and the same for
    all entries, its draws can be chosen by importance: `run` must then use `streams.draw`.
    If it has `prepare`, that is called once beforehand, for work that each copy would repeat.
    """

    @property
    def payload(self) -> Payload: ...

    def memory_need(self) -> Needs:
        """Roughly what one trial holds at its peak."""

    def run(self, snr_db: float, streams: Streams) -> Counts:
        """One trial. Its counts must depend on nothing but the experiment and these arguments."""


def noise_variance(snr_db: float) -> float:
    if snr_db == math.inf:
        return 0.0
    return 10 ** (-real_number(snr_db, "snr_db", least=-200, most=300) / 10)


def checked_dtype(dtype: DTypeLike) -> np.dtype:
    for allowed in (np.dtype(np.complex64), np.dtype(np.complex128)):
        if dtype in (allowed.type, allowed.name) or (
            isinstance(dtype, np.dtype) and dtype == allowed
        ):
            return allowed
    if dtype is complex:
        return np.dtype(np.complex128)
    raise InputError(f"dtype must be complex64 or complex128, got {dtype!r}")


def checked_bins(bins: Any) -> int | list[int] | None:
    if bins is None:
        return None
    if np.ndim(bins) == 0:
        return whole_number(bins, "position_bins")
    edges = [whole_number(edge, "each edge in position_bins", 0, 2**62) for edge in bins]
    if len(edges) < 2 or any(after <= before for before, after in pairwise(edges)):
        raise InputError("position_bins must be a count, or two or more rising edges")
    return edges
