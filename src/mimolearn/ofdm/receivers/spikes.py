"""Blanking a few loud samples, which the FFT would spread over their whole symbols."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import as_complex, joined, parts
from ..rows import shifted, spread_over
from .base import Reception

Result = TypeVar("Result", bound=tuple[Reception, Any])

_LOUD = 20  # times the median power, which a Gaussian sample passes once in a million
_MOST_BLANKED = 0.05  # of a frame's samples; more are no spikes
_MEDIAN_ROWS = 255  # give an antenna's middle to a tenth of its rms
_HARMLESS_SER = 1e-4


def despite_spikes(receive: Callable[[ArrayLike], Result], received: ArrayLike) -> Result:
    """The better of receiving the frame as it is, and with its spikes blanked.

    Both are tried, because equal pilots or data on many subcarriers make a spike that belongs.
    """
    plain = receive(received)
    if badness(plain[0]) < _HARMLESS_SER:
        return plain
    samples = as_complex(received, "received")
    some = parts(samples[spread_over(np.arange(len(samples)), _MEDIAN_ROWS)])
    middle = joined(np.median(some, axis=0))
    centred = shifted(samples, np.arange(len(samples)), middle, 1)
    power = np.vecdot(parts(centred), parts(centred))
    loud = power > _LOUD * np.median(power)
    if not 0 < loud.mean() < _MOST_BLANKED:
        return plain
    blanked = receive(samples - centred * loud[:, None])
    return min(plain, blanked, key=lambda result: badness(result[0]))


def badness(found: Reception) -> float:
    return float(np.sum(found.predicted_ser + ~found.locked))
