"""A receiver's decisions on a run of data, with the rows that cannot be trusted marked."""

from typing import Any

import numpy as np

from ..._checks import as_contiguous
from ...inference.evidence import Alphabets, Detection
from ...inference.lock import judged

_PLL_ROWS = 64  # symbols between updates of the phase-locked loop
_PLL_PHASE_GAIN, _PLL_CFO_GAIN = 0.8, 0.2  # a second-order loop that settles in about ten updates


def decided(receiver: Any, data: np.ndarray) -> Detection:
    """A receiver that does not judge its own lock is held to the error that it expects."""
    found = getattr(receiver, "track_all", receiver.detect_all)(data)
    return found if found.lost is not None else _judged(receiver, found)


class PhaseLoop:
    """Pilots measure the CFO too roughly for a receiver that does not follow it, so its decisions
    correct what is left."""

    def __init__(self) -> None:
        self.phase = self.cfo = 0.0

    def turned_back(self, rows: np.ndarray) -> np.ndarray:
        return rows * np.exp(-1j * (self.phase + self.cfo * np.arange(len(rows))))[:, None]

    def decided(self, receiver: Any, data: np.ndarray) -> Detection:
        points, pieces = receiver.constellation.points, []
        for row in range(0, len(data), _PLL_ROWS):
            found = receiver.detect_all(self.turned_back(data[row : row + _PLL_ROWS]))
            count = len(found.indices)
            error = np.angle(np.vdot(points[found.indices], found.symbols)) * count / _PLL_ROWS
            self.phase += self.cfo * count + _PLL_PHASE_GAIN * error
            self.cfo += _PLL_CFO_GAIN * error / _PLL_ROWS
            pieces.append(found)
        return _judged(receiver, Detection.joined(pieces))


def _judged(receiver: Any, found: Detection) -> Detection:
    users = found.indices.shape[1]
    points = getattr(receiver, "points_", np.tile(receiver.constellation.points, (users, 1)))
    z, indices = as_contiguous(found.distorted, complex), as_contiguous(found.indices, np.int64)
    alphabets = Alphabets(points, np.zeros(points.shape))
    # A receiver that has measured no noise expects none, and is then held to nothing.
    variance = np.where(receiver.error_var_ > 1e-20, receiver.error_var_, 1)
    found.lost = judged(z, indices, alphabets, receiver.point_spacing_, variance).lost
    return found
