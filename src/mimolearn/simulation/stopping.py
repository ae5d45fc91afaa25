"""When a point of a sweep has had enough trials."""

from dataclasses import dataclass

import numpy as np

from .estimates import Estimator
from .experiment import Counts

_CHECKED_BITS = 8  # past 2**8 trials, ever fewer lengths are checked, so the cost stays linear


@dataclass(frozen=True)
class StoppingRule:
    """Stop at `trials`, or from `min_trials` on as soon as either target is met."""

    trials: int
    min_trials: int
    target_errors: int | None
    target_width: float | None

    def met(self, trials: list[Counts], errors: list[int], size: int) -> bool:
        """`errors` are the sums of those of trials 0..n, of `size` symbols each."""
        count = len(trials)
        if count >= self.trials:
            return True
        if count < self.min_trials or not (self.target_errors or self.target_width):
            return False
        weighted = trials[0].choice.candidates > 1
        if weighted and count % 2 ** max(count.bit_length() - _CHECKED_BITS, 0):
            return False
        if not (weighted or self.target_width):
            return sum(errors) >= (self.target_errors or 0)
        estimator = Estimator([each.choice for each in trials], np.array(errors))
        rate, low, high = estimator.error_rate(np.array(errors), size)
        if self.target_errors and round(rate * size * count) >= self.target_errors:
            return True
        return bool(rate) and high - low <= (self.target_width or 0) * rate


class Tally:
    """The trials of one point. Only the unbroken run from trial 0 counts towards the rule, so the
    order in which workers finish changes nothing."""

    def __init__(self, rule: StoppingRule, size: int) -> None:
        self.rule, self.size = rule, size
        self.trials: list[Counts] = []
        self.done = False
        self._early: dict[int, Counts] = {}
        self._errors: list[int] = []

    @property
    def settled(self) -> int:
        """How many of the rule's trials are counted or no longer needed."""
        return self.rule.trials if self.done else len(self.trials)

    def needs(self, trial: int) -> bool:
        return not self.done and trial >= len(self.trials) and trial not in self._early

    def add(self, trial: int, counts: Counts) -> None:
        if not self.needs(trial):
            return
        self._early[trial] = counts
        while not self.done and len(self.trials) in self._early:
            self.trials.append(self._early.pop(len(self.trials)))
            self._errors.append(int(self.trials[-1].errors.sum()))
            self.done = self.rule.met(self.trials, self._errors, self.size)
