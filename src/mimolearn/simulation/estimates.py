"""Unbiased means over channel draws, and their intervals, from trials that chose their draws.

A share a of the n trials is plain, so by Veach's balance heuristic trial i has the weight

    w = 1 / (a + (1 - a) ratio)

The mean of w x is unbiased, but noisy if x hardly depends on the draw, as at an error floor. So the
estimate is the mean of w (x - c) + c. Each trial's c is the x of a typical plain trial other than
itself: being independent of w and alike for all trials, it leaves the estimate unbiased.
"""

from collections.abc import Sequence

import numpy as np

from .intervals import TAIL, error_interval, interval_of
from .sampling import Choice, plain_trials

_MOST_PEERS = 7  # plain trials whose median is typical
_UNSEEN_ERRORS = 2
_LOST_SER = 0.5  # of a draw in which users cannot be told apart
_UNSEEN_DRAWS = 3  # as bad as the worst, that all the candidates may have missed: the rule of three


class Estimator:
    """For trials with these choices. Their symbol `errors` say which trials are typical."""

    def __init__(self, choices: Sequence[Choice], errors: np.ndarray) -> None:
        ratios, candidates, worst, known_tail = np.array(choices, float).T
        self.plain = plain_trials(np.arange(len(errors))) | (candidates == 1)
        self.uniform = bool(self.plain.all())
        if self.uniform:
            return
        share, places = self.plain.mean(), np.flatnonzero(self.plain)
        self._weights = 1 / (share + (1 - share) * ratios)
        # A plain trial's peers are the plain ones after it. The others borrow those in turn.
        steps = np.arange(1, min(len(places) - 1, _MOST_PEERS) + 1)
        peers = places[(np.arange(len(places))[:, None] + steps) % len(places)]
        middle = np.argsort(errors[peers], axis=1, kind="stable")[:, (len(steps) - 1) // 2]
        typical = peers[np.arange(len(places)), middle]
        turn = np.where(self.plain, np.cumsum(self.plain), np.cumsum(~self.plain))
        self._typical = typical[(turn - 1) % len(places)]
        self._candidates, self._worst = candidates[~self.plain].sum(), worst.max()
        self._known_tail = bool(known_tail.all())

    @property
    def weights(self) -> np.ndarray:
        """Each trial's share in a mean. They add up to 1, and a few may be negative."""
        count = len(self.plain)
        if self.uniform:
            return np.full(count, 1 / count)
        return (self._weights + np.bincount(self._typical, 1 - self._weights, count)) / count

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Of values that are never negative, with trials on the first axis."""
        if self.uniform:
            return values.mean(axis=0)
        mean = self.weights @ values
        return np.where(mean > 0, mean, self._weights @ values / len(values))

    def interval(self, values: np.ndarray) -> tuple[float, float]:
        """Student's 95% interval for `mean`."""
        from scipy.special import stdtrit

        mean, (variance, freedom) = float(self.mean(values)), self._variance(values)
        half = -stdtrit(freedom, TAIL) * np.sqrt(variance)
        return max(mean - half, 0.0), mean + half

    def error_rate(self, errors: np.ndarray, size: int) -> tuple[float, float, float]:
        """The rate and its 95% interval, from each trial's errors in `size` symbols or bits."""
        if self.uniform:
            return int(errors.sum()) / (size * len(errors)), *error_interval(errors, size)
        rates = errors / size
        rate = min(float(self.mean(rates)), 1)
        if not rate:
            return 0.0, 0.0, error_interval(errors, size)[1] + self._unseen(self._worst)
        variance, freedom = self._variance(rates)
        # No spread between trials is believed that is less than chance alone would give.
        variance = max(variance, self.weights**2 @ (rates * (1 - rates)) / size)
        if not variance or rate == 1:
            return rate, min(error_interval(errors, size)[0], rate), 1.0
        low, high = interval_of(rate, variance, freedom)
        # The few errors seen may all be in light trials, so allow for some in an average one.
        high += _UNSEEN_ERRORS * self._weights[~self.plain].mean() / (size * len(rates))
        return rate, low, min(high + self._unseen(min(self._worst, 3 * rates.max())), 1.0)

    def _unseen(self, worst: float) -> float:
        return float(_UNSEEN_DRAWS * (worst if self._known_tail else _LOST_SER) / self._candidates)

    def _variance(self, values: np.ndarray) -> tuple[float, float]:
        """Of `mean`, and its degrees of freedom by Welch and Satterthwaite."""
        groups = [values]
        if not self.uniform:
            typical = values[self._typical]
            terms = self._weights * (values - typical) + typical
            few = np.sum(~self.plain) < 2
            groups = [terms] if few else [terms[self.plain], terms[~self.plain]]
        spare = np.array([max(len(each) - 1, 1) for each in groups])
        parts = (
            np.array([len(each) ** 2 * each.var() for each in groups]) / spare / len(values) ** 2
        )
        total = parts.sum()
        return float(total), float(
            1 / np.sum((parts / total) ** 2 / spare) if total else spare.sum()
        )
