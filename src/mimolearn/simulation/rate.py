"""The achievable rate that a receiver's LLRs support."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..modulation import Constellation

# 512 rows give a user's rate to about 0.05 bit in one trial, less than draws differ by. They come
# in short runs, since the cost of making rows again goes by the run.
_RUNS, _RUN_ROWS = 64, 8
RATE_ROWS = _RUNS * _RUN_ROWS
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_TOLERANCE = 1e-4  # in nats a symbol: the gain from a further Newton step
_MOST_STEPS = 60  # two or three are usual
_LARGEST_LLR = 1e100  # stands in for infinity
_LARGEST_MARGIN = 1e12  # over the mean wrong one: its square stays finite in single precision
_LARGEST_EXPONENT = 30  # exp(-30) adds nothing, and much smaller values are slow subnormals


def rate_rows(total: int) -> np.ndarray:
    """The rows, of `total` data rows, on which the rate is measured.

    Each equal stretch has one run. Its place there varies, so that it cannot fall on the same
    position in every frame.
    """
    if total <= 2 * RATE_ROWS:
        return np.arange(total)
    edges = np.arange(_RUNS + 1) * total // _RUNS
    places = (0.5 + _GOLDEN_RATIO * np.arange(_RUNS)) % 1
    starts = edges[:-1] + (places * (np.diff(edges) - _RUN_ROWS + 1)).astype(np.int64)
    return (starts[:, None] + np.arange(_RUN_ROWS)).ravel()


class RateMeter:
    """Gathers a receiver's LLRs on the `rate_rows` of a trial, as its data goes by."""

    def __init__(self, constellation: Constellation, total: int) -> None:
        self._constellation, self._rows, self._passed = constellation, rate_rows(total), 0
        self._sent: list[np.ndarray] = []
        self._held: list[np.ndarray] = []
        self._llrs: list[np.ndarray] = []

    def next_rows(self, length: int) -> np.ndarray:
        """Those of the next `length` data rows that are measured, counted from the first."""
        first, self._passed = self._passed, self._passed + length
        low, high = self._rows.searchsorted((first, self._passed))
        return self._rows[low:high] - first

    def hold(self, sent: np.ndarray, values: np.ndarray) -> None:
        """Keep the indices of measured rows, and what `convert` will get their LLRs from."""
        self._sent.append(sent)
        self._held.append(values)

    def convert(self, llr: Callable[[np.ndarray], Any]) -> None:
        """Turn what is held into LLRs. Call this before the receiver learns anything more."""
        if not self._held:
            return
        held = np.concatenate(self._held) if len(self._held) > 1 else self._held[0]
        self._held = []
        shape = (len(held), self._sent[0].shape[1], self._constellation.bits_per_symbol)
        found = attempt(lambda: np.asarray(llr(held), float))
        if found is None or found.shape != shape:
            self.give_up()
        else:
            self._llrs.append(found)

    def give_up(self) -> None:
        """The receiver has no LLRs, so no more rows are measured."""
        self._rows, self._held, self._llrs = self._rows[:0], [], []

    def rate(self) -> float:
        if not self._llrs:
            return math.nan
        labels = self._constellation.bits(np.arange(self._constellation.order))
        bits = labels.take(np.concatenate(self._sent), axis=0)
        return float(np.mean(generalized_mutual_information(np.concatenate(self._llrs), bits)))


def attempt(measure: Callable[[], Any]) -> Any:
    """None where it fails: a receiver owes a sweep only its decisions."""
    try:
        return measure()
    except Exception:
        return None


def generalized_mutual_information(llr: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Each user's bits a symbol under bit-metric decoding, from (T, K, bits) LLRs L of bits b.

    GMI = max over s >= 0 of the sum over bits of 1 - E log2(1 + exp(-s (2b - 1) L))
    """
    rows, users, width = llr.shape
    margins = (llr * (2 * bits.astype(np.int8) - 1)).transpose(1, 0, 2).reshape(users, -1)
    np.clip(margins, -_LARGEST_LLR, _LARGEST_LLR, out=margins)
    total, wrong = margins.sum(axis=1), np.count_nonzero(margins < 0, axis=1)
    # The best s is 0 if the LLRs mislead on average, and infinite if no bit is wrong.
    rates = np.where(total > 0, np.count_nonzero(margins > 0, axis=1) / rows, 0.0)
    if (search := (total > 0) & (wrong > 0)).any():
        margins = margins[search]
        # Calibrated LLRs of wrong bits have a mean size near 1, so the search starts near its end.
        margins *= (wrong[search] / -np.minimum(margins, 0).sum(axis=1))[:, None]
        scaled = np.minimum(margins, _LARGEST_MARGIN, out=margins).astype(np.float32)
        rates[search] = np.maximum(width - _least_loss(scaled, rows) / math.log(2), 0)
    return np.where(np.isnan(total), math.nan, rates)


def _least_loss(margins: np.ndarray, rows: int) -> np.ndarray:
    """Each user's minimum over s of sum(log(1 + exp(-s margins))) / rows, which is convex."""
    sizes, scale = np.abs(margins), np.ones(len(margins), np.float32)
    against = (sizes - margins).sum(axis=1) / 2  # the wrong bits' total size
    for _ in range(_MOST_STEPS):
        exponents = sizes * -scale[:, None]
        odds = np.exp(np.maximum(exponents, -_LARGEST_EXPONENT))
        odds *= exponents > -_LARGEST_EXPONENT
        weighted = sizes * odds / (1 + odds)
        slope = against - weighted.sum(axis=1)
        step = slope / (np.einsum("ki,ki->k", weighted, sizes - weighted) + 1e-30)
        if np.all(slope * step < 2 * _TOLERANCE * rows):
            break
        # The slope is concave, so only a step down can overshoot.
        scale = np.maximum(scale - step, scale / 4)
    return (scale * against + np.log1p(odds).sum(axis=1)) / rows
