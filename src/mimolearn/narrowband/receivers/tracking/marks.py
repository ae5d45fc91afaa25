"""How far the tracker's decisions can be trusted, and which are marked as lost."""

import numpy as np

from ...._checks import joined
from ....inference.evidence import Detection
from ....inference.lock import Loss
from .block import ERASED, Rows
from .loop import MOST_SER, MOST_SLIP
from .oscillators import FULL_GUIDE, Followed

# Tuned. Where decisions are no longer a full guide, the model itself is in doubt: by this share of
# the error rate past that.
_NOISE_DOUBT = 0.13
_SILENT_POWER = 0.05  # of a unit-power user's estimate, beyond its noise


def doubts_of(followed: Followed, squared_spacing: np.ndarray, coupling: float) -> np.ndarray:
    """The chance that each decision is a mere guess. `coupling` is as in `Loop`."""
    doubts = followed.outlier + followed.slip - followed.outlier * followed.slip
    # This is near the error rate of QAM from 0.1 up, and is known from the first row.
    expected = 1.2 * np.exp(-squared_spacing / 8 * followed.evidence.precision[:, ::2])
    rates = np.maximum(followed.error_rate, np.minimum(expected, 1))
    rates = np.maximum(rates, np.minimum(coupling * rates.mean(axis=1, keepdims=True), 1))
    return np.maximum(doubts, _NOISE_DOUBT * (rates - FULL_GUIDE))


def marks_of(rows: Rows, suspect: np.ndarray) -> np.ndarray:
    """Why each of a block's decisions is lost, or 0."""
    followed = rows.followed
    marks = (followed.slip > MOST_SLIP) * np.uint8(Loss.SLIP)
    if (failing := followed.error_rate > MOST_SER).any():
        z, precision = followed.evidence
        silent = np.abs(joined(z)) ** 2 < _SILENT_POWER + 6 / precision[:, ::2]
        silent &= (rows.loudness == 1)[:, None] | (rows.loudness == ERASED)[:, None]
        causes = np.where(suspect, np.where(silent, Loss.SILENCE, Loss.MISFIT), Loss.NOISE)
        marks[failing] = causes[failing]
    return marks


def marked_from_onset(found: Detection, suspect: np.ndarray) -> Detection:
    """An alarm takes some rows to rise, so it also covers the run of `suspect` rows before it."""
    assert found.lost is not None
    if found.lost.any():
        rows = np.arange(len(suspect))[:, None]
        ends = np.where(suspect & (found.lost == 0), len(rows) - 1, rows)
        next_end = np.minimum.accumulate(ends[::-1])[::-1]
        found.lost = np.take_along_axis(found.lost, next_end, axis=0)
    return found
