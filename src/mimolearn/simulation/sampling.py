"""Choosing channel draws by importance, since rare ones hold most errors.

Each trial draws candidates of its own and forecasts their SERs. A plain trial runs its first
candidate, which is the draw that uniform sampling gives it. Any other picks one with a chance in
proportion to a forecast. `estimates` weighs the two kinds together.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from .streams import Stream, Streams

SAMPLINGS = ("auto", "uniform")
FIRST_PLAIN, _PLAIN_PERIOD = 4, 4  # the first four trials are plain, and a quarter of 16 or more
# A trial needs enough candidates to meet bad draws. It gets the first number over the mean
# forecast, or the second times the forecasts' relative variance if that is fewer.
_EXPECTED_ERRORS, _PER_VARIANCE = 0.5, 64
_BUDGET, _BATCH_BUDGET = 6e7, 3e6  # of a `Scorer`'s cost, for a trial and for one call
_FEWEST = 16  # candidates that are worth having, whatever they cost
_FIRST_SURVEY, _LONGER_SURVEY, _LARGEST_BATCH = 256, 8, 512


class Scorer(Protocol):
    """Draws channels and forecasts their SERs, as an experiment's `forecast`.

    Forecasts have shape (kinds, draws), from the most hopeful kind to the most cautious.
    """

    @property
    def cost(self) -> float:
        """Nanoseconds for one candidate, roughly. It must not depend on the machine."""

    @property
    def known_tail(self) -> bool:
        """Whether draws worsen by degrees, so that the worst seen says how bad unseen ones are."""

    def draw(self, rng: np.random.Generator, snr_db: float) -> tuple[np.ndarray, Any]:
        """The one draw that a uniform trial makes from `rng`, after its forecasts."""

    def draws(
        self, rng: np.random.Generator, count: int, snr_db: float
    ) -> tuple[np.ndarray, Callable[[int], Any]]:
        """Forecasts, and a function from a number to that draw."""


class Choice(NamedTuple):
    """How a trial came by its draw."""

    ratio: float = 1.0  # the chance of picking it by importance, over that of picking it blindly
    candidates: int = 1
    worst: float = 0.0  # the highest cautious forecast among them
    known_tail: bool = True


def plain_trials(trials: np.ndarray | int) -> np.ndarray:
    later = (trials >= FIRST_PLAIN * _PLAIN_PERIOD) & (trials % _PLAIN_PERIOD == 0)
    return np.logical_or(trials < FIRST_PLAIN, later)


def candidate_count(scorer: Scorer, snr_db: float, seed: int) -> int:
    """For each trial at this SNR. It comes from a survey of other draws, so it biases nothing."""
    most = max(int(_BUDGET / scorer.cost), _FEWEST)
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(Stream.CANDIDATES.value,)))
    seen, size = np.empty(0), min(_FIRST_SURVEY, most)
    while True:
        more = [each[len(each) // 2] for each, _ in _batches(scorer, rng, size - len(seen), snr_db)]
        seen = np.concatenate([seen, *more])
        mean, alike = seen.mean(), not np.ptp(seen) > 1e-9 * seen.max()
        wanted = _EXPECTED_ERRORS / max(mean, _EXPECTED_ERRORS / most)
        if scorer.known_tail and mean:
            wanted = min(wanted, _PER_VARIANCE * np.var(seen / mean))
        # Draws that all seem alike may hide a rare kind, so more of them are looked at.
        if size >= wanted * (_LONGER_SURVEY if alike and not scorer.known_tail else 1):
            break
        size *= 2
    if wanted < 1 or (alike and (mean or snr_db == math.inf)):
        return 1
    # Steps of half an octave keep a processor's rounding from changing the count.
    return max(round(2 ** (round(2 * math.log2(wanted)) / 2)), _FEWEST)


def chosen(scorer: Scorer, snr_db: float, streams: Streams, count: int) -> tuple[Any, Choice]:
    """One of `count` candidates. Only the best so far is held, by an exponential race."""
    own, draw = scorer.draw(streams.generator(Stream.CHANNEL), snr_db)
    rng, race = streams.generator(Stream.CANDIDATES).spawn(2)
    kind, plain = race.integers(len(own)), plain_trials(streams.trial)
    kept, totals, worst = own[:, 0], own[:, 0], own[-1, 0]
    lead = (own[kind, 0] + 1e-300) / race.exponential()
    for forecasts, draw_of in _batches(scorer, rng, count - 1, snr_db):
        totals, worst = totals + forecasts.sum(axis=1), max(worst, forecasts[-1].max())
        if not plain:
            speeds = (forecasts[kind] + 1e-300) / race.exponential(size=forecasts.shape[1])
            if speeds[best := int(speeds.argmax())] > lead:
                lead, kept, draw = speeds[best], forecasts[:, best], draw_of(best)
    ratio = np.mean((kept + 1e-300) / (totals / count + 1e-300))
    return draw, Choice(float(ratio), count, float(worst), scorer.known_tail)


def _batches(
    scorer: Scorer, rng: np.random.Generator, count: int, snr_db: float
) -> Iterator[tuple[np.ndarray, Callable[[int], Any]]]:
    size = min(max(int(_BATCH_BUDGET / scorer.cost), 1), _LARGEST_BATCH)
    for first in range(0, count, size):
        yield scorer.draws(rng, min(size, count - first), snr_db)
