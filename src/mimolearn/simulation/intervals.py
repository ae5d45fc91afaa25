"""Confidence intervals for error rates whose errors cluster by trial."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks import as_real, whole_number
from ..errors import InputError

TAIL = 0.025


def error_interval(errors: ArrayLike, size: int) -> tuple[float, float]:
    """A 95% interval for an error rate, from the spread between trials.

    This is Korn and Graubard's interval: Clopper and Pearson's, for the number of independent
    symbols that would give the spread seen. A few bad channel draws hold most errors and a short
    run tends to miss them, so the upper limit allows for one more trial as bad as the worst.

    With one trial or no error there is no spread to see, and symbols count as independent.

    Parameters
    ----------
    errors : integer array of shape (trials,)
    size : int
        Symbols (or bits) in each trial.

    Examples
    --------
    >>> import mimolearn as ml
    >>> low, high = ml.error_interval([3, 0, 41, 5], size=1000)
    >>> low < 49 / 4000 < high
    True
    """
    size = whole_number(size, "size")
    errors = np.atleast_1d(as_real(errors, "errors")).astype(np.float64)
    if errors.ndim != 1 or not errors.size or not np.all((errors >= 0) & (errors <= size)):
        raise InputError(f"errors must hold one count from 0 to {size} for each trial")
    low, high = _korn_graubard(errors, size)
    if len(errors) > 1 and errors.any():
        high = max(high, _korn_graubard(np.append(errors, errors.max()), size)[1])
    return low, high


def interval_of(
    rate: float, variance: float, freedom: float, most: float = np.inf
) -> tuple[float, float]:
    """Korn and Graubard's, for an estimate of this variance from `most` symbols or fewer."""
    from scipy.special import betaincinv, ndtri, stdtrit

    independent = most
    if variance:
        few_trials = (ndtri(TAIL) / stdtrit(freedom, TAIL)) ** 2
        independent = min(most, rate * (1 - rate) / variance * few_trials)
    wrong, right = rate * independent, (1 - rate) * independent
    low = betaincinv(wrong, right + 1, TAIL) if wrong else 0.0
    high = betaincinv(wrong + 1, right, 1 - TAIL) if right else 1.0
    return float(low), float(high)


def _korn_graubard(errors: np.ndarray, size: int) -> tuple[float, float]:
    trials = len(errors)
    variance = errors.var(ddof=1) / size**2 / trials if np.ptp(errors) else 0
    return interval_of(errors.mean() / size, variance, trials - 1, float(trials * size))
