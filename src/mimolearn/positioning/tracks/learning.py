"""What training tracks teach: from their true positions, and their fixes when held out."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri

from ..._checks import Doubles
from ..base import Indices
from ..ensemble.ellipses import TAIL_DEGREES
from .filter import FilterBank, Fixes, Path, Widening
from .floors import FloorChain
from .motion import ERRORS, Area, Motion, Option, no_motion

LEAST_STEPS = 20  # fewer say too little about how users move
# The loss is the logarithm of the mean error, with this share of the ellipses' log-likelihood.
LIKELIHOOD_SHARE = 0.3
START_PENALTY = 0.008  # on each parameter's squared log ratio to its start: tracks are few
SEARCH_STEPS = 8
MOST_CHANCE = 0.5  # of an outlier, or of a jump
# Later users may be faster than the survey's: each further motion by this factor, at this prior.
FASTER, FASTER_PRIOR = 3.0, 0.05
MOST_MOTIONS = 10
LASTING_SHARE = 0.15  # of a single scan's covariance, which no number of scans averages away
LEAST_SCALE = 0.5
LONGEST_DWELL = 300.0  # s: a survey that keeps to its floors does not show that users will
FLOOR_POWERS = (1.0, 0.5)


class Tracks(NamedTuple):
    """Training rows in order along their tracks. Positions are on the area's axes."""

    fixes: Fixes
    steps: Doubles
    truth: Doubles


def typical_speed(truth: Doubles, steps: Doubles) -> float:
    """The median speed along each axis while users move, or 0 if too few steps show it."""
    lengths = np.linalg.norm(np.diff(truth, axis=0), axis=1) / np.sqrt(truth.shape[1])
    moved = np.isfinite(steps[1:]) & (steps[1:] > 0) & (lengths > 0)
    if moved.sum() < LEAST_STEPS:
        return 0.0
    return float(np.median(lengths[moved] / steps[1:][moved]))


def learn_bank(area: Area, tracks: Tracks, interval: float) -> FilterBank:
    """The motion that follows the tracks best, and faster ones for users who are not like them."""
    memory = max(20.0, 5 * interval)  # seconds: several scans, and some steps of a walk
    speed = 1.5 * typical_speed(tracks.truth, tracks.steps)  # the rms exceeds the median
    start = np.array(Motion(speed, turn_time=memory, error_time=memory))

    def motion_at(logs: Doubles) -> Motion:
        found = Motion(*start * np.exp(logs))
        return found._replace(
            outlier_chance=min(found.outlier_chance, MOST_CHANCE),
            jump_chance=min(found.jump_chance, MOST_CHANCE),
        )

    def loss(logs: Doubles) -> float:
        bank = FilterBank(area, [Option(motion_at(logs), 1.0)])
        causal = bank.filter(tracks.fixes, tracks.steps, bank.start())[0]
        smooth = bank.smooth_under(bank.motions[0], tracks.fixes, tracks.steps)
        penalty = START_PENALTY * float(logs @ logs)
        return (_cost(causal, tracks) + _cost(smooth, tracks)) / 2 + penalty

    options = {"maxiter": SEARCH_STEPS, "eps": 1e-3}
    bounds = [(-5.0, 5.0)] * len(start)
    best = motion_at(minimize(loss, np.zeros(len(start)), bounds=bounds, options=options).x)
    speeds = best.speed * FASTER ** np.arange(1, MOST_MOTIONS)
    speeds = speeds[speeds * interval < FASTER * area.spread]
    faster = [Option(best._replace(speed=each), FASTER_PRIOR) for each in speeds]
    # The fit pads the errors, so it predicts fixes loosely. These say sharply that a track goes on.
    sharp = [
        Option(best._replace(white_var=white, persistent_var=lasting, error_time=time), 1.0, best)
        for white, lasting, time in ERRORS[:2]
    ]
    return FilterBank(area, [Option(best, 1.0), *sharp, *faster, *no_motion()])


def learn_widening(path: Path, tracks: Tracks) -> Widening:
    """The scale at which the 50% ellipses hold half of the training tracks' rows.

    A higher quantile would be set by the few tracks whose area, without them, is not surveyed.
    """
    covs = Widening(1.0, LASTING_SHARE)(path, tracks.fixes)
    scale = np.median(_squares(path.positions - tracks.truth, covs)) / chdtri(covs.shape[1], 0.5)
    return Widening(max(float(scale), LEAST_SCALE), LASTING_SHARE)


def learn_floor_chain(
    votes: Doubles, levels: Indices, steps: Doubles, jumps: Doubles
) -> FloorChain:
    """How long users stay on a floor, and the power that gives the true floors most probability."""
    joined = steps[1:] < LONGEST_DWELL
    changes = np.count_nonzero(np.diff(levels)[joined])
    dwell = (
        np.clip(steps[1:][joined].sum() / changes, 1e-3, LONGEST_DWELL)
        if changes
        else LONGEST_DWELL
    )

    def log_probability(chain: FloorChain) -> float:
        found = chain.follow(votes, steps, jumps, smooth=True)
        return float(np.log(found[np.arange(len(levels)), levels] + 1e-6).sum())

    return max((FloorChain(float(dwell), power) for power in FLOOR_POWERS), key=log_probability)


def _cost(path: Path, tracks: Tracks) -> float:
    misses, d = path.positions - tracks.truth, tracks.truth.shape[1]
    tails = (TAIL_DEGREES + d) * np.log1p(_squares(misses, path.covs) / TAIL_DEGREES)
    surprise = np.mean(np.linalg.slogdet(path.covs)[1] + tails) / (2 * d)
    error = np.log(np.linalg.norm(misses, axis=1).mean() + 1e-12)
    return float(error + LIKELIHOOD_SHARE * (surprise - error))


def _squares(misses: Doubles, covs: Doubles) -> Doubles:
    return (misses * np.linalg.solve(covs, misses[..., None])[..., 0]).sum(axis=1)
