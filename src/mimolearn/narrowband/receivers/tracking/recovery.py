"""Regaining lock when a run of rows has not fitted the model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from ...._checks import joined
from ....inference.evidence import Evidence
from ....inference.noise import Noise, noise_in
from ....state import ANTENNAS, ROWS, USERS, Array, Number, saved
from .block import Rows
from .jumps import find_jump

if TYPE_CHECKING:
    from .loop import Loop

# Troubled rows before a recovery is tried. That doubles each time, so noise costs little time.
_FIRST_PATIENCE, _MOST_PATIENCE = 16, 2048
_KEPT_ROWS = 128  # white noise that stays loud for so long is no mere burst
_NOISE_STEPS = 4
_OUTLIER_SHARE = 0.3  # of a user's last symbols, from which its gain is searched for


@saved(
    patience=Number(int, least=_FIRST_PATIENCE, most=_MOST_PATIENCE),
    received=Array(complex, ROWS, ANTENNAS),
    gains=Array(complex, ROWS, USERS),
)
@dataclass
class Trouble:
    """The last rows since trouble began, and the gains that they were taken to have."""

    patience: int
    received: np.ndarray
    gains: np.ndarray

    @staticmethod
    def patience_of(trouble: "Trouble | None") -> int:
        return _FIRST_PATIENCE if trouble is None else trouble.patience

    @classmethod
    def after(
        cls, before: "Trouble | None", rows: Rows, level: float, sizes: np.ndarray
    ) -> "Trouble | None":
        """`level` counts the troubled rows. The channel has just taken over the gains' `sizes`."""
        if not level:
            return None
        received, gains = rows.received, rows.followed.gains
        if before is not None:
            received, gains = (
                np.vstack([before.received, received]),
                np.vstack([before.gains, gains]),
            )
        last = slice(-min(int(np.ceil(level)), _KEPT_ROWS), None)
        return cls(cls.patience_of(before), received[last], gains[last] / sizes)


def recover(loop: "Loop", rows: Rows) -> None:
    """Look for users whose gains have jumped, and then for a new interferer."""
    trouble, oscillators = loop.trouble, loop.block.oscillators
    assert trouble is not None
    if trouble.patience == _MOST_PATIENCE:
        oscillators.trouble[:] = _MOST_PATIENCE / 2
    trouble.patience = min(2 * trouble.patience, _MOST_PATIENCE)
    heard = trouble.received.any(axis=1)
    if heard.sum() < _FIRST_PATIENCE / 2:
        return
    received, last = trouble.received[heard], slice(-_FIRST_PATIENCE, None)
    loud = np.mean(rows.loudness[last] > 1) > 0.5
    # Cancelling users whose gains are wrong would only add errors, so this takes one round.
    linear = loop.detector(loop.model(1, trouble.gains[-1]), 1)
    evidence, misfit = linear.with_gains(received, trouble.gains[heard])
    noise_var = evidence.variance * (np.mean(misfit) if loud else 1)
    for user in np.flatnonzero(rows.followed.outlier[last].mean(axis=0) > _OUTLIER_SHARE).tolist():
        z = joined(evidence.z)[:, user]
        if jump := find_jump(z, loop.alphabets.points[user], noise_var[user] / 2):
            scale = max(jump.variance * abs(jump.gain) ** 2 / noise_var[user], 1)
            oscillators.jump(user, jump.gain, jump.variance / len(z), scale)
            trouble.gains[:, user] *= jump.gain
    if loud:
        _find_noise(loop, received, trouble.gains[heard])


def _find_noise(loop: "Loop", received: np.ndarray, gains: np.ndarray) -> None:
    """Learn a new interferer's signal from outside the span of the known streams.

    Its channel is then a regression on that signal. Wrong decisions disturb that, so the rows are
    detected and the channel is fitted in turn.
    """
    (variance, known), observed, count = loop.filter.noise, loop.observed(received), len(received)
    kept, sigma = [] if known is None else [known], np.sqrt(variance)
    outside = linalg.null_space(np.vstack([loop.filter.channel(0), *kept]) / sigma) / sigma[:, None]
    for step in range(_NOISE_STEPS):
        detector = loop.detector(loop.model(1, gains[-1]), loop.rounds)
        (z, precision), misfit = detector.with_gains(received, gains)
        evidence = Evidence(z, precision / np.maximum(misfit, 1)[:, None])
        probabilities, _ = evidence.probabilities(loop.alphabets)
        sent = (loop.alphabets.points[:, None] @ probabilities)[:, 0].T * loop.rms * gains
        seen = loop.filter.innovation(observed, sent)
        if not step:
            signals = _signals_in(seen.error @ outside, seen.excess)
        if not signals.shape[1]:
            break
        channels = signals.conj().T @ seen.error / count
        loop.filter.noise = Noise(variance, np.vstack([*kept, channels]))
    if not (signals.shape[1] or count >= _KEPT_ROWS):
        return  # a burst, so far, for which each row's loudness allows
    loop.residuals.restart(0)
    loop.residuals.add(seen.error, sent, np.ones(count), waited=False)
    if not signals.shape[1]:
        loop.relearn_noise(seen, loop.block.oscillators)
    loop.block.oscillators.restart_noise()


def _signals_in(rows: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The (T, interferers) signals, of unit power, that stand out in loud rows."""
    if not rows.shape[1]:
        return rows
    rank = 1  # one dimension cannot tell an interferer from a burst
    if rows.shape[1] > 1:
        rank = noise_in(rows, len(rows), Noise(np.ones(rows.shape[1]), rows[:1]), excess).rank
    return np.linalg.svd(rows, full_matrices=False)[0][:, :rank] * np.sqrt(len(rows))
