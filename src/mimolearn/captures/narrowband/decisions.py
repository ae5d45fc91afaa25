"""A receiver's decisions on a run of data, with a check of each user's lock."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...inference.evidence import Detection
from ...modulation import Constellation

LOCK_ROWS = 256  # symbols between checks of the lock
_MOST_ERROR = 0.14  # mean squared, in squared point spacings; random estimates give 1/6 or more


class Decided(NamedTuple):
    detection: Detection
    lost: np.ndarray  # (K,) bool


def decided(receiver: Any, data: np.ndarray) -> Iterator[Decided]:
    """A tracker judges its own lock. Another has lost it where estimates fall anywhere."""
    if not len(data):
        return
    for piece in np.array_split(data, -(-len(data) // LOCK_ROWS)):
        if hasattr(receiver, "track_all"):
            yield Decided(receiver.track_all(piece), ~receiver.locked_users_)
            continue
        found = receiver.detect_all(piece)
        margin = 1 + 2 / np.sqrt(len(piece))  # two standard errors of the mean
        limit = _MOST_ERROR * receiver.point_spacing_**2 * margin
        yield Decided(found, squared_errors(found, receiver.constellation).mean(axis=0) > limit)


def squared_errors(found: Detection, qam: Constellation) -> np.ndarray:
    """(T, K) squared distances of the estimates from their decisions."""
    return np.abs(found.symbols - qam.points[found.indices]) ** 2
