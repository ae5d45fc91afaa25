"""The error of a receiver's channel estimate."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..simulation.rate import attempt


def channel_nmse(
    receiver: Any, channel: Callable[[], np.ndarray], points: np.ndarray, sent: np.ndarray
) -> float:
    """The mean over users of |estimate - true|^2 / |true|^2; NaN with no (N, K) `channel_`.

    No receiver can tell an amplifier's gain from the channel, so both sides are the linear channel
    from the undistorted points `sent`: `channel()` times the Bussgang gain of the true `points`,
    and `channel_` times that of the receiver's `points_`, if it has any.
    """
    estimate = attempt(lambda: np.array(receiver.channel_, complex))
    if estimate is None or estimate.shape != (true := channel()).shape:
        return math.nan
    projection = sent.conj() / np.vdot(sent, sent).real
    own = attempt(lambda: np.asarray(receiver.points_, complex))
    if own is not None and own.shape == points.shape:
        estimate *= own @ projection
    true = true * (points @ projection)
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sum(np.abs(estimate - true) ** 2, axis=0) / np.sum(np.abs(true) ** 2, axis=0)
    return float(errors.mean())
