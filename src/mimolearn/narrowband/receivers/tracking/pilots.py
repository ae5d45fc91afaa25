"""Taking the tracker's loop through pilots: the first, and later ones that may contradict it."""

import copy
from typing import NamedTuple

import numpy as np

from ...._checks import joined, parts
from ....inference.evidence import Evidence
from ..base import CHECKED_PILOTS
from ..hardware_aware.pilots import PilotFit
from .block import ERASED, loudness_of
from .kalman import Innovation
from .loop import MOST_SER, Loop
from .oscillators import Followed, Oscillators

_LONGEST_BLOCK = 64
_GAIN_VAR = 0.01  # of a gain about its prediction, for telling the users' gains apart
_RETUNE = 3e-3  # radians a symbol: a smaller error in the offsets is followed anyway
# The rest are tuned. Once its gain is fitted, a user's channel is wrong if its pilots' squared
# error is past this multiple of the expected variance, and this share of a squared point spacing.
_MISFIT_VARIANCES, _MISFIT_SPACING = 3, 0.06
_GUESSING_VAR = 0.5  # of a unit-power user's estimates: past it, decisions are guesses
_FADED_GAIN, _MOVED_GAIN = 0.1, 0.1  # the least gain that is heard; the least change that is made
_WANDER_INFLATION = 4  # of the first covariance, where phase noise was fitted with the channel


class SeenPilots(NamedTuple):
    """Estimates of (T, K) pilots, what they should be, and the (K,) noise that is expected."""

    z: np.ndarray
    sent: np.ndarray
    noise_var: np.ndarray
    misfit: float = 1  # the noise outside the users' span, over what is expected


def started(
    fit: PilotFit,
    received: np.ndarray,
    pilots: np.ndarray,
    rounds: int,
    hidden: np.ndarray | float = 1,
) -> Loop:
    """A loop just past these pilots, the first of which gave `fit`.

    Their noise is taken as `hidden` times what it seems, for each user's oscillator: echoes and
    distortion that repeat with the pilots do not show in their residual, but do bend the phase.
    """
    loop, count = Loop(fit.estimate, rounds), len(fit.kept)
    sent, assumed = loop.curves.amplify(pilots[:count]), 1j * fit.phases.values
    oscillators = Oscillators.at(fit.phases.cfo, (1 - count) / 2, fit.phases.step_var)
    evidence, _, seen = _evidence(loop, received[:count], sent, assumed, _GAIN_VAR)
    evidence = Evidence(
        evidence.z, evidence.precision / (hidden * np.ones(len(loop.rms))).repeat(2)
    )
    loudness = np.where(fit.kept, 1, ERASED)
    _followed(loop, oscillators, evidence, sent, assumed, loudness)
    loop.filter.begin(seen, 1 / loudness, fit.still)
    loop.filter.covariance *= _WANDER_INFLATION if fit.phases.step_var else 1
    loop.filter.scale_users(oscillators.take_amplitudes())
    if count < len(pilots):
        loop.open_block(oscillators)
    _take(loop, oscillators, received[count:], pilots[count:])
    return loop


def seen_pilots(loop: Loop, received: np.ndarray, pilots: np.ndarray) -> SeenPilots:
    """The next few pilots, as the loop would see them. It does not move."""
    if loop.block.count:
        loop = copy.deepcopy(loop)
        loop.finish_block()
    heard = np.flatnonzero(received.any(axis=1))[:CHECKED_PILOTS]
    if not len(heard):
        return SeenPilots(pilots[:0], pilots[:0], np.ones(pilots.shape[1]))
    sent, assumed = (
        loop.curves.amplify(pilots[heard]),
        loop.block.oscillators.log_gains(heard[-1] + 1),
    )
    evidence, misfits, seen = _evidence(loop, received[heard], sent, assumed[heard], 1)
    misfit = float(np.median(misfits))
    if seen.noise.rank and (spare := len(sent) - sent.shape[1]) > 0:
        # Users whose channels have changed pass for interferers, until pilots explain those away.
        turned = sent * np.exp(assumed[heard])
        left = seen.error
        left -= turned @ np.linalg.lstsq(turned, left)[0]
        misfit *= min(np.vdot(left, left).real / spare / seen.noise.total.sum(), 1)
    noise_var = evidence.variance * np.maximum(loop.block.oscillators.noise_scale, 1)
    return SeenPilots(joined(evidence.z), sent / loop.rms, noise_var, misfit)


def retune(loop: Loop, cfo: float | None) -> None:
    """End the block, and move the users' offsets if their mean is known to be far from right."""
    loop.finish_block()
    oscillators = loop.block.oscillators
    if cfo is not None and abs(cfo - oscillators.cfo.mean()) > _RETUNE:
        oscillators.retune(cfo)
    loop.open_block(oscillators)


def mend_gains(loop: Loop, seen: SeenPilots) -> np.ndarray:
    """Correct the gains that the next pilots contradict. Gives the users whose channels they do."""
    z, sent, noise_var, _ = seen
    oscillators, count = loop.block.oscillators, len(z)
    if not count:
        return np.zeros(len(noise_var), bool)
    energy = np.sum(np.abs(sent) ** 2, axis=0) + 1e-30
    gains = np.sum(z * sent.conj(), axis=0) / energy
    error = np.mean(np.abs(z - sent * gains) ** 2, axis=0)
    expected = noise_var * (1 + 4 / count) + loop.alphabets.spread.mean(axis=1)
    limit = np.maximum(_MISFIT_VARIANCES * expected, _MISFIT_SPACING * loop.squared_spacing)
    # Decisions that were mere guesses leave the filter sure of a channel that is not there.
    guessed = (oscillators.error_rate > MOST_SER) & (noise_var > _GUESSING_VAR)
    proof = 9 * expected / energy  # three standard errors of a gain, squared
    faded = np.abs(gains) + np.sqrt(proof) < _FADED_GAIN
    wrong = (error > limit) | guessed | faded
    moved = np.abs(gains - 1) ** 2 > np.maximum(_MOVED_GAIN**2, proof)
    for user in np.flatnonzero(moved & ~wrong & (np.abs(gains) > _FADED_GAIN)).tolist():
        oscillators.jump(user, gains[user], expected[user] / energy[user], 1)
    return wrong | (moved & (np.abs(gains) <= _FADED_GAIN))


def resume(loop: Loop, received: np.ndarray, pilots: np.ndarray, wrong: np.ndarray) -> None:
    """Move past later pilots, and learn anew the channels of the users in the mask `wrong`."""
    oscillators = loop.block.oscillators
    loop.filter.scale_users(oscillators.take_amplitudes())
    if wrong.any():
        oscillators.restart(wrong)
        loop.filter.forget(wrong)
        loop.residuals.restart(0)
    _take(loop, oscillators, received, pilots)


def _take(loop: Loop, oscillators: Oscillators, received: np.ndarray, pilots: np.ndarray) -> None:
    first, everyone = 0, np.ones(loop.filter.users)
    while first < len(pilots):
        steady = loop.steady_rows(oscillators, loop.filter.separation(), 1)
        rows = slice(first, first + min(steady, _LONGEST_BLOCK))
        sent, first = loop.curves.amplify(pilots[rows]), rows.stop
        assumed = oscillators.log_gains(len(sent))
        evidence, misfit, _ = _evidence(loop, received[rows], sent, assumed, _GAIN_VAR)
        loudness = loudness_of(received[rows], misfit, loop.block.detector.freedom)
        sent = sent * _followed(loop, oscillators, evidence, sent, assumed, loudness).gains
        seen = loop.filter.innovation(loop.observed(received[rows]), sent)
        step = loop.filter.update(seen, 1 / loudness, None, everyone)
        loop.residuals.add(step.residual(seen), sent, loudness)
        if loop.residuals.due:
            loop.relearn_noise(seen, oscillators)
        loop.filter.scale_users(oscillators.take_amplitudes())
        loop.filter.learn_motion(len(sent), everyone, everyone)
        loop.filter.advance(len(sent))
    oscillators.confirm()
    loop.trouble = None
    loop.open_block(oscillators)


def _followed(
    loop: Loop,
    oscillators: Oscillators,
    evidence: Evidence,
    sent: np.ndarray,
    assumed: np.ndarray,
    loudness: np.ndarray,
) -> Followed:
    both = assumed, np.exp(assumed)
    return oscillators.follow(evidence, sent / loop.rms, both, loudness, loop.limits)[0]


def _evidence(
    loop: Loop, received: np.ndarray, sent: np.ndarray, assumed: np.ndarray, gain_var: float
) -> tuple[Evidence, np.ndarray, Innovation]:
    """The pilots as they seem to have been sent, given `assumed` log-gains, and each row's misfit.

    This is unbiased LMMSE of each user's deviation, whose relative variance is `gain_var`.
    """
    gains = np.exp(assumed)
    seen = loop.filter.innovation(loop.observed(received), sent * gains)
    power = loop.rms**2 * np.abs(gains[0]) ** 2
    channel, _, predicted = loop.filter.prediction(len(sent), power)
    error_var = predicted.variance - loop.filter.noise_var
    noise = seen.noise._replace(variance=seen.noise.variance + error_var)
    matched = noise.weighted(channel).conj().T
    error = seen.error
    gram, scores = channel @ matched, error @ matched
    covariance = np.linalg.inv(gram + np.diag(1 / (gain_var * power)))
    kept = np.maximum(np.einsum("kl,lk->k", gram, covariance).real, 1e-30)
    z = (sent + scores @ covariance / (kept * gains)) / loop.rms
    precision = 2 * power * kept / covariance.diagonal().real

    freedom = channel.shape[1] - len(channel)
    explained = np.vecdot(scores, scores @ np.linalg.inv(gram + np.diag(1e-3 / power))).real
    unexplained = noise.energies(error) - explained
    misfit = unexplained / freedom if freedom > 0 else np.ones(len(sent))
    return Evidence(parts(z), precision.repeat(2)[None]), misfit, seen
