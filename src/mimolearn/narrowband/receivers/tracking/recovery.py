"""Regaining lock when a run of rows has not fitted the model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg

from ...._checks import joined
from ....inference.evidence import Evidence
from ....inference.noise import INTERFERERS, Noise, noise_in
from ....state import ANTENNAS, LIVE_ANTENNAS, ROWS, USERS, Array, Maybe, Number, saved
from .block import Rows
from .jumps import find_jump

if TYPE_CHECKING:
    from .loop import Loop

# Troubled rows before a recovery is tried. That doubles each time, so noise costs little time.
_FIRST_PATIENCE, _MOST_PATIENCE = 16, 2048
LASTING_TROUBLE = 128  # rows: noise that stays loud for so long is no mere burst
_SEARCHED_ROWS = 256  # show an interferer's channel well enough for 64-QAM, even blindly
_SURE_VAR = 1e-4  # of unit-power symbols' posteriors
_CLEAR_ERROR = 0.02  # squared, in squared point spacings: it leaves no decision in doubt
_HARM = 1.5  # the growth of that error at which a new noise model is refused
_NOISE_STEPS = 5
_OUTLIER_SHARE = 0.3  # of a user's last symbols, from which its gain is searched for


@saved(
    patience=Number(int, least=_FIRST_PATIENCE, most=_MOST_PATIENCE),
    received=Array(complex, ROWS, ANTENNAS),
    gains=Array(complex, ROWS, USERS),
    searched=Number(int, least=0, most=_SEARCHED_ROWS),
    earlier=Maybe(Array(complex, INTERFERERS, LIVE_ANTENNAS)),
)
@dataclass
class Trouble:
    """The last rows since trouble began, and the gains that they were taken to have.

    A new interferer is searched for anew each time that the rows double, until decisions are sure.
    """

    patience: int
    received: np.ndarray
    gains: np.ndarray
    searched: int = 0  # the rows from which it was last learned
    earlier: np.ndarray | None = None  # the interferers from before it

    @staticmethod
    def patience_of(trouble: "Trouble | None") -> int:
        return _FIRST_PATIENCE if trouble is None else trouble.patience

    @classmethod
    def after(
        cls, before: "Trouble | None", rows: Rows, level: float, sizes: np.ndarray
    ) -> "Trouble | None":
        """`level` counts the troubled rows. The channel has just taken over the gains' `sizes`."""
        made = before or cls(_FIRST_PATIENCE, rows.received[:0], rows.followed.gains[:0])
        if made.searched and len(rows.received) >= _FIRST_PATIENCE:
            unsure = np.mean(rows.followed.variance + rows.followed.outlier, axis=0).max()
            made.searched *= bool(unsure > _SURE_VAR and made.searched < _SEARCHED_ROWS)
        if not (level or made.searched):
            return None
        kept = _SEARCHED_ROWS if made.searched else min(int(np.ceil(level)), LASTING_TROUBLE)
        made.received = np.vstack([made.received, rows.received])[-kept:]
        made.gains = np.vstack([made.gains, rows.followed.gains])[-kept:] / sizes
        return made

    @property
    def search_is_due(self) -> bool:
        return bool(self.searched) and len(self.received) >= min(2 * self.searched, _SEARCHED_ROWS)


def recover(loop: "Loop", rows: Rows) -> None:
    """Look for users whose gains have jumped, and then for a new interferer."""
    trouble, oscillators = loop.trouble, loop.block.oscillators
    assert trouble is not None
    if trouble.patience == _MOST_PATIENCE:
        oscillators.trouble[:] = _MOST_PATIENCE / 2
    trouble.patience = min(2 * trouble.patience, _MOST_PATIENCE)
    heard = trouble.received.any(axis=1)
    if trouble.searched or heard.sum() < _FIRST_PATIENCE / 2:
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
        trouble.earlier = loop.filter.interference
        find_noise(loop)


def find_noise(loop: "Loop") -> None:
    """Learn a new interferer's signal from outside the span of the known streams.

    Its channel is then a regression on that signal. Decisions follow a strong interferer and so
    hide it, which calls for starting without them. But a signal that is made of the users' own, as
    from a failed antenna or clipping, calls for starting with them. So both are tried.
    """
    trouble = loop.trouble
    assert trouble is not None
    heard = trouble.received.any(axis=1)
    received, gains, trouble.searched = trouble.received[heard], trouble.gains[heard], 0
    if len(received) < _FIRST_PATIENCE / 2:
        return
    observed, sigma = loop.observed(received), np.sqrt(loop.filter.noise_var)
    kept = [] if trouble.earlier is None else [trouble.earlier]
    outside = linalg.null_space(np.vstack([loop.filter.channel(0), *kept]) / sigma) / sigma[:, None]
    taps, tried = loop.filter.taps.copy(), [_attempt(loop, received, gains, 0, loop.rounds)]
    seen = loop.filter.innovation(observed, tried[0].sent)
    signals = _signals_in(seen.error @ outside, seen.excess)
    for blind in (False, True) if signals.size else ():
        sent = tried[0].sent * (not blind)
        for step in range(_NOISE_STEPS):
            unsure = np.abs(loop.rms * gains[-1]) ** 2 * (blind and not step)
            channels = signals.conj().T @ loop.filter.innovation(observed, sent, unsure).error
            loop.filter.noise = Noise(sigma**2, np.vstack([*kept, channels / len(received)]))
            # The symbols that are still unknown leave an error in the interferers' channels.
            hidden = np.mean(np.abs(signals) ** 2, axis=1) / 4**step / len(received) * blind
            found = _attempt(loop, received, gains, hidden, loop.rounds if step else 1)
            sent = found.sent
        tried.append(found)
        if found.error < _CLEAR_ERROR:
            break
    best = min(tried[1:] or tried, key=lambda each: each.error)
    best = tried[0] if best.error > _HARM * tried[0].error else best
    loop.filter.taps, loop.filter.noise = taps, best.noise
    trouble.searched = len(trouble.received) * bool(signals.size)
    if not (signals.size or len(received) >= LASTING_TROUBLE):
        return  # a burst, so far, for which each row's loudness allows
    seen = loop.filter.innovation(observed, best.sent)
    loop.residuals.restart(len(received))
    loop.residuals.add(seen.error, best.sent, np.ones(len(received)), waited=False)
    if not signals.size:
        loop.relearn_noise(seen, loop.block.oscillators)
    loop.block.oscillators.restart_noise()


class _Attempt(NamedTuple):
    noise: Noise
    sent: np.ndarray  # the amplifiers' expected outputs
    error: float  # squared, about the nearest points and in their spacings: a geometric mean


def _attempt(
    loop: "Loop", received: np.ndarray, gains: np.ndarray, hidden: np.ndarray | float, rounds: int
) -> _Attempt:
    """Detect with the filter's noise, and this much `hidden` noise on each row's estimates."""
    detector, points = loop.detector(loop.model(1, gains[-1]), rounds), loop.alphabets.points
    (z, precision), misfit = detector.with_gains(received, gains)
    variance = (np.maximum(misfit, 1) / precision.T + hidden / 2).T
    probabilities, _ = Evidence(z, np.ascontiguousarray(1 / variance)).probabilities(loop.alphabets)
    nearest = np.take_along_axis(points, probabilities.argmax(axis=1), axis=1).T
    errors = np.mean(np.abs(joined(z) - nearest) ** 2, axis=0) / loop.squared_spacing
    sent = (points[:, None] @ probabilities)[:, 0].T * loop.rms * gains
    return _Attempt(loop.filter.noise, sent, float(np.exp(np.log(errors + 1e-9).mean())))


def _signals_in(rows: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The (T, interferers) signals, of unit power, that stand out in loud rows."""
    if not rows.shape[1]:
        return rows
    rank = int(
        len(rows) >= LASTING_TROUBLE / 2
    )  # in one dimension, only its length tells it from a burst
    if rows.shape[1] > 1:
        rank = noise_in(rows, len(rows), Noise(np.ones(rows.shape[1]), rows[:1]), excess).rank
    return np.linalg.svd(rows, full_matrices=False)[0][:, :rank] * np.sqrt(len(rows))
