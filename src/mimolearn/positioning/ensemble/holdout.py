"""Validation queries from training data alone: held-out scans, disturbed at several levels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..._checks import Doubles
from ..base import Indices, Mask
from .scans import Disturbance, Scans
from .walks import find_walks

DEAFER = Disturbance(noise_db=3.0, offset_db=4.0, loss=0.0, deafness=0.5)
DISTURBANCES = {
    "as surveyed": Disturbance(noise_db=0.0, offset_db=0.0, loss=0.0),
    "1 dB of noise": Disturbance(noise_db=1.0, offset_db=0.0, loss=0.0),
    "2.5 dB of noise": Disturbance(noise_db=2.5, offset_db=0.0, loss=0.3),
    "another device": Disturbance(noise_db=4.0, offset_db=4.0, loss=0.6),
    "a less sensitive device": DEAFER,
    "changed antennas": Disturbance(noise_db=2.5, offset_db=2.0, loss=0.3, change=0.2),
}
PLACES, SMALL_PATCHES, LARGE_PATCHES, GROUPS = range(4)
_NAMES = ("places", "small patches", "large patches", "groups")
CASES = [f"{held} held out, {how}" for held in _NAMES for how in DISTURBANCES]
ASKED = -1  # the case of rows that the caller wants located, which take no part in the fit
# How many patches cover the survey, and how many places each must average.
PATCHES = {SMALL_PATCHES: (100, 3), LARGE_PATCHES: (40, 6)}
PARTS = 8  # a fold holds out one part in this many
LEAST_FOLDS = 4
ENOUGH_GROUPS = 4  # without one of fewer, too little of the survey is left to stand for all of it
QUERY_ROWS = 100  # of each fold, at each disturbance
ENOUGH_PLACES = 400  # to hold out singly; half as many are held out in patches of each size


class Fold(NamedTuple):
    """Scans to learn from, and queries. A query's case is an index into `CASES`, or `ASKED`."""

    kept: Scans
    rss: Doubles
    rows: Indices
    cases: Indices


class Split(NamedTuple):
    """The rows that a fold learns from, those that it may ask about, and what it holds out."""

    kept: Mask
    held: Indices
    hold_out: int

    def fold(self, scans: Scans, asked: Mask, rng: np.random.Generator) -> Fold:
        # Each place has the same chance to be asked, however many scans were taken there.
        place = scans.places[1][self.held]
        chances = 1 / np.bincount(place)[place]
        size = min(QUERY_ROWS, len(self.held))
        rows = [self.held[asked[self.held] & (self.hold_out == GROUPS)]]
        queries, cases = [scans.rss[rows[0]]], [np.full(len(rows[0]), ASKED)]
        for case, how in enumerate(DISTURBANCES.values(), self.hold_out * len(DISTURBANCES)):
            rows.append(rng.choice(self.held, size, replace=False, p=chances / chances.sum()))
            queries.append(scans.disturbed(rows[-1], how, rng))
            cases.append(np.full(size, case))
        rss = np.vstack(queries)
        known = _answerable(~np.isnan(rss), ~np.isnan(scans.rss)[self.kept])
        return Fold(
            scans.take(self.kept), rss[known], np.hstack(rows)[known], np.hstack(cases)[known]
        )


def hold_out_of(cases: Indices) -> Indices:
    return cases // len(DISTURBANCES)


def plan(
    scans: Scans, groups: NDArray[Any] | None, rng: np.random.Generator
) -> tuple[list[Split], int]:
    """The splits, and how many independent units the survey has.

    Scans of one walk share a device, a moment and old readings, so whole groups are held out where
    they are given or can be found. Patches then show what the groups do not: queries close to
    the survey if groups are large, and far from it if they are small.
    With few groups or none, single places are held out too, and patches at two sizes.
    """
    first, place = scans.places
    heard = ~np.isnan(scans.rss)
    needed = int(np.clip(np.ceil(ENOUGH_PLACES * PARTS / len(first)), LEAST_FOLDS, PARTS))

    def splits(hold_out: int, labels: Indices, n_folds: int) -> list[Split]:
        parts = rng.permutation(labels.max() + 1)[labels] % PARTS
        made = []
        for kept in (parts != part for part in range(n_folds)):
            held = np.flatnonzero(~kept & _answerable(heard, heard[kept]))
            made += [Split(kept, held, hold_out)] * bool(len(held))
        return made

    def patches(hold_out: int) -> list[Split]:
        most, least_places = PATCHES[hold_out]
        seeds = rng.choice(first, max(1, min(most, len(first) // least_places)), replace=False)
        return splits(hold_out, KDTree(scans.offsets[seeds]).query(scans.offsets)[1], needed // 2)

    if groups is None or (groups == groups[0]).all():
        groups = find_walks(scans)
    whole: list[Split] = []
    if groups is not None:
        labels = np.unique(groups, return_inverse=True)[1]
        whole, count = splits(GROUPS, labels, PARTS), int(labels.max()) + 1
        if whole and count >= ENOUGH_GROUPS:
            small = count > PATCHES[LARGE_PATCHES][0]
            return whole + patches(LARGE_PATCHES if small else SMALL_PATCHES), count
    made = whole + splits(PLACES, place, needed) + patches(SMALL_PATCHES) + patches(LARGE_PATCHES)
    # With one place, or places that share no antenna, nothing can be held out.
    return made or [Split(np.ones(len(place), bool), first, PLACES)], len(first)


def _answerable(heard: Mask, heard_in_survey: Mask) -> Mask:
    return np.asarray((heard & heard_in_survey.any(axis=0)).any(axis=1))
