"""Filtering and smoothing fixes under a bank of motions, weighted by how well each predicts."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ... import _kernels
from ..._checks import Doubles
from ...state import Array, Fields, Number, Size, Sizes, assembled, require, saved
from ..modes import Modes
from . import chains
from .motion import AXES, MAX_AXES, Area, Motion, Option

SLOTS = 6  # hypotheses under each motion
SWITCH_CHANCE = 1e-3  # that a user changes to another motion at a scan
LEAST_SHARE = 1e-4  # a motion that never has this weight is not worth smoothing
# The odds between a scan's modes come from the survey's own noise, and repeat along a track.
MODE_POWER = 1 / 3
ROWS_AT_ONCE = 1024
_MOTIONS = Size("motions")


class Fixes(NamedTuple):
    """n scans' posteriors on the area's axes, each a mixture of Gaussian modes."""

    weights: Doubles  # (n, modes), largest first; all 0 for a scan that hears nothing
    means: Doubles  # (n, modes, d)
    roots: Doubles  # (n, modes, d, d): the covariances' symmetric square roots

    @classmethod
    def of(cls, modes: Modes, area: Area) -> "Fixes":
        variances, axes = np.linalg.eigh(area.axes.T @ modes.covs @ area.axes)
        roots = axes * np.sqrt(variances.clip(area.least_var))[..., None, :] @ axes.swapaxes(2, 3)
        weights = modes.weights**MODE_POWER
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        return cls(weights, modes.means @ area.axes, roots)


class Path(NamedTuple):
    positions: Doubles  # (n, d)
    covs: Doubles  # (n, d, d)
    jumps: Doubles  # (n,): the chance that a scan has nothing to do with the one before
    alone: Doubles  # (n,): the weight of the motion under which none has


@saved(scale=Number(float, above=0), lasting=Number(float, least=0))
class Widening(NamedTuple):
    """Enlarges a path's covariance to at least `lasting` times the single scan's, then scales it.

    Some of a fix's error belongs to the place, and no number of scans there averages it away. The
    default is for a bank that had no training tracks, and cannot tell that error from motion.
    """

    scale: float = 1.0
    lasting: float = 0.45

    def __call__(self, path: Path, fixes: Fixes) -> Doubles:
        single = np.einsum("nm,nmij->n", fixes.weights, fixes.roots**2)  # the traces
        factors = self.scale * np.maximum(1, self.lasting * single / np.einsum("nii->n", path.covs))
        return (factors + path.alone * (1 - factors))[:, None, None] * path.covs


@saved(
    shares=Array(float, _MOTIONS),
    weights=Array(float, _MOTIONS, SLOTS),
    means=Array(float, _MOTIONS, SLOTS, 3 * AXES),
    covs=Array(float, _MOTIONS, SLOTS, 3 * AXES, 3 * AXES),
)
class Belief(NamedTuple):
    """All that a filter keeps of the past: each motion's probability, and its hypotheses."""

    shares: Doubles
    weights: Doubles
    means: Doubles
    covs: Doubles


@saved(
    answers=Array(np.int64, _MOTIONS),
    area=Area,
    motions=Array(float, _MOTIONS, len(Motion._fields)),
    prior=Array(float, _MOTIONS),
)
class FilterBank:
    """A Gaussian-sum filter for each motion, and a Markov chain over which motion holds.

    The motion that predicts the next fix best need not be the one that estimates positions best.
    So a motion's probability goes to the estimate of the one that `answers` names for it.
    """

    def __init__(self, area: Area, options: Sequence[Option]) -> None:
        motions = [option.motion for option in options]
        prior = np.array([option.prior for option in options])
        self.area, self.motions, self.prior = area, np.array(motions, float), prior / prior.sum()
        self.answers = np.array([motions.index(each.answer or each.motion) for each in options])

    def start(self) -> Belief:
        return Belief(self.prior.copy(), *self._hypotheses(len(self.motions)))

    def follow(self, fixes: Fixes, steps: Doubles, smooth: bool) -> Path:
        return self.smooth(fixes, steps) if smooth else self.filter(fixes, steps, self.start())[0]

    def filter(self, fixes: Fixes, steps: Doubles, belief: Belief) -> tuple[Path, Doubles]:
        """The path given the past, and the motions' probabilities. `belief` moves on in place."""
        path, shares = self._path(len(steps)), np.empty((len(steps), len(self.motions)))
        for start in range(0, len(steps), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            each, evidence = self._path(*shares[rows].shape), np.empty(shares[rows].shape)
            _kernels.positioning.filter_tracks(
                self.motions,
                *self.area.for_kernel(),
                steps[rows],
                fixes.weights[rows],
                fixes.means[rows],
                fixes.roots[rows],
                belief.weights,
                belief.means,
                belief.covs,
                evidence,
                each.jumps,
                each.positions,
                each.covs,
            )
            stays = _stays(steps[rows])
            shares[rows] = chains.filtered(evidence, stays, self.prior, belief.shares)
            belief.shares[:] = shares[rows][-1]
            each.alone[:] = self.motions[:, -1] == 1
            for field, values in zip(path, _mixed(each, self._weights(shares[rows])), strict=True):
                field[rows] = values
        return path, shares

    def smooth(self, fixes: Fixes, steps: Doubles) -> Path:
        """The path given every scan."""
        shares = self.filter(fixes, steps, self.start())[1]
        shares = self._weights(chains.smoothed(shares, _stays(steps), self.prior))
        shares[shares < LEAST_SHARE] = 0
        path, total = self._path(len(steps)), np.zeros(len(steps))
        for motion, share in zip(self.motions, shares.T, strict=True):
            if share.any():
                both = zip(path, self.smooth_under(motion, fixes, steps), strict=True)
                pair = Path(*(np.stack(fields, axis=1) for fields in both))
                path = _mixed(pair, np.column_stack([total, share]))
                total += share
        return path

    def smooth_under(self, motion: Doubles, fixes: Fixes, steps: Doubles) -> Path:
        path = self._path(len(steps))
        path.alone[:] = motion[-1] == 1
        _kernels.positioning.smooth_tracks(
            motion,
            *self.area.for_kernel(),
            steps,
            *fixes,
            *self._hypotheses(len(steps)),
            np.zeros((len(steps), SLOTS), np.uint8),
            path.jumps,
            path.positions,
            path.covs,
        )
        return path

    def _weights(self, shares: Doubles) -> Doubles:
        return shares @ np.eye(len(self.answers))[self.answers]

    def _hypotheses(self, count: int) -> tuple[Doubles, Doubles, Doubles]:
        shape = (count, SLOTS, 3 * len(self.area.variances))
        return np.zeros(shape[:2]), np.zeros(shape), np.zeros((*shape, shape[2]))

    def _path(self, *shape: int) -> Path:
        d = len(self.area.variances)
        return Path(np.zeros((*shape, d)), np.zeros((*shape, d, d)), *np.zeros((2, *shape)))

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        """The kernel has room for only so many axes, and divides by times and variances."""
        motion = Motion(*fields["motions"].T)
        positive = (motion.speed, motion.turn_time, motion.error_time, motion.jump_chance)
        require(np.isin(fields["answers"], range(sizes[_MOTIONS])).all(), "a motion is missing")
        require(sizes[AXES] <= MAX_AXES, "the tracker has too many axes")
        require(
            np.all(np.hstack([*positive, fields["prior"], fields["area"].variances]) > 0)
            and np.all(fields["motions"] >= 0)
            and np.all(np.maximum(motion.outlier_chance, motion.jump_chance) <= 1),
            "a motion is out of range",
        )
        return assembled(cls, fields)


def _stays(steps: Doubles) -> Doubles:
    return np.where(np.isinf(steps), 0, 1 - SWITCH_CHANCE)


def _mixed(paths: Path, weights: Doubles) -> Path:
    """The moments of a mixture of paths, which lie along the second axis."""
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    mean = np.einsum("nm,nmi->ni", weights, paths.positions)
    gaps = paths.positions - mean[:, None]
    covs = np.einsum("nm,nmij->nij", weights, paths.covs + gaps[..., None] * gaps[..., None, :])
    return Path(mean, covs, *((weights * each).sum(axis=1) for each in (paths.jumps, paths.alone)))
