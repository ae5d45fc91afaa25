"""When a point of a sweep has had enough trials."""

from dataclasses import dataclass

from .experiment import Counts
from .intervals import error_interval


@dataclass(frozen=True)
class StoppingRule:
    """Stop at `trials`, or from `min_trials` on as soon as either target is met."""

    trials: int
    min_trials: int
    target_errors: int | None
    target_width: float | None

    def met(self, errors: list[int], total: int, size: int) -> bool:
        """`errors` are the counts of trials 0..n, of `size` symbols each; `total` is their sum."""
        if len(errors) >= self.trials:
            return True
        if len(errors) < self.min_trials or total == 0:
            return False
        if self.target_errors is not None and total >= self.target_errors:
            return True
        if self.target_width is None:
            return False
        low, high = error_interval(errors, size)
        return high - low <= self.target_width * total / (size * len(errors))


class Tally:
    """The trials of one point. Only the unbroken run from trial 0 counts towards the rule, so the
    order in which workers finish changes nothing."""

    def __init__(self, rule: StoppingRule, size: int) -> None:
        self.rule, self.size = rule, size
        self.trials: list[Counts] = []
        self.done = False
        self._early: dict[int, Counts] = {}
        self._errors: list[int] = []
        self._total = 0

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
            self._total += self._errors[-1]
            self.done = self.rule.met(self._errors, self._total, self.size)
