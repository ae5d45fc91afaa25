"""Filtering and smoothing fixes under a bank of motions, weighted by how well each predicts."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ... import _kernels
from ..._checks import Doubles
from ...state import Array, Fields, Size, Sizes, assembled, require, saved
from . import chains
from .motion import AXES, MAX_AXES, Area, Motion

SLOTS = 6  # hypotheses under each motion
SWITCH_CHANCE = 1e-3  # that a user changes to another motion at a scan
LEAST_SHARE = 1e-4  # a motion that never has this weight is not worth smoothing
ROWS_AT_ONCE = 1024
_MOTIONS = Size("motions")


class Fixes(NamedTuple):
    """n scans' posteriors on the area's axes, each a mixture of Gaussian modes."""

    weights: Doubles  # (n, modes), largest first; all 0 for a scan that hears nothing
    means: Doubles  # (n, modes, d)
    roots: Doubles  # (n, modes, d, d): the covariances' symmetric square roots


class Path(NamedTuple):
    positions: Doubles  # (n, d)
    covs: Doubles  # (n, d, d)
    jumps: Doubles  # (n,): the chance that a scan has nothing to do with the one before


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


@saved(area=Area, motions=Array(float, _MOTIONS, len(Motion._fields)), prior=Array(float, _MOTIONS))
class FilterBank:
    """A Gaussian-sum filter for each motion, and a Markov chain over which motion holds."""

    def __init__(self, area: Area, motions: Sequence[Motion], prior: Doubles) -> None:
        self.area, self.motions, self.prior = area, np.array(motions, float), prior / prior.sum()

    def start(self) -> Belief:
        return Belief(self.prior.copy(), *self._hypotheses(len(self.motions)))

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
            shares[rows] = chains.filtered(evidence, stays, self.prior, belief.shares)[0]
            belief.shares[:] = shares[rows][-1]
            path.positions[rows], path.covs[rows], path.jumps[rows] = _mixed(each, shares[rows])
        return path, shares

    def smooth(self, fixes: Fixes, steps: Doubles) -> Path:
        """The path given every scan."""
        shares = self.filter(fixes, steps, self.start())[1]
        shares = chains.smoothed(shares, _stays(steps), self.prior)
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

    def _hypotheses(self, count: int) -> tuple[Doubles, Doubles, Doubles]:
        shape = (count, SLOTS, 3 * len(self.area.variances))
        return np.zeros(shape[:2]), np.zeros(shape), np.zeros((*shape, shape[2]))

    def _path(self, *shape: int) -> Path:
        d = len(self.area.variances)
        return Path(np.zeros((*shape, d)), np.zeros((*shape, d, d)), np.zeros(shape))

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        """The kernel has room for only so many axes, and divides by times and variances."""
        motion = Motion(*fields["motions"].T)
        positive = (motion.speed, motion.turn_time, motion.error_time, motion.jump_chance)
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
    return Path(mean, covs, (weights * paths.jumps).sum(axis=1))
