"""Validation queries from training data alone: held-out places, disturbed at several levels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..._checks import Doubles
from ..base import Indices, Mask
from .scans import Disturbance, Scans

DISTURBANCES = {
    "as surveyed": Disturbance(noise_db=0.0, offset_db=0.0, loss=0.0),
    "1 dB of noise": Disturbance(noise_db=1.0, offset_db=0.0, loss=0.0),
    "2.5 dB of noise": Disturbance(noise_db=2.5, offset_db=0.0, loss=0.3),
    "another device": Disturbance(noise_db=4.0, offset_db=4.0, loss=0.6),
    "changed antennas": Disturbance(noise_db=2.5, offset_db=2.0, loss=0.3, change=0.2),
}
# How many patches cover the survey, and how many places each must average.
PATCHES = {"small patches": (100, 3), "large patches": (40, 6)}
CASES = [f"{held} held out, {how}" for held in ("places", *PATCHES) for how in DISTURBANCES]
# Most queries lie near the survey. Large patches only show how far the ellipses must reach.
BLEND_CASES = 2 * len(DISTURBANCES)
PARTS = 8  # a fold holds out one part in this many
LEAST_FOLDS = 4
QUERY_ROWS = 120  # of each fold, at each disturbance
ENOUGH_PLACES = 500  # to hold out singly; half as many are held out in patches of each size


class Fold(NamedTuple):
    """Scans to learn from, and queries. A query's case is an index into `CASES`."""

    kept: Scans
    rss: Doubles
    rows: Indices
    cases: Indices


def folds(scans: Scans, rng: np.random.Generator, given: Indices | None = None) -> Iterator[Fold]:
    """Hold out single places, then patches of neighbouring places at two sizes.

    Scans along a track are near-copies, so only patches show how a method does off the track.
    """
    first, place = scans.places()
    count = len(first)
    needed = int(np.clip(np.ceil(ENOUGH_PLACES * PARTS / count), LEAST_FOLDS, PARTS))
    plans = [(place if given is None else given, needed)]
    for patches, least_places in PATCHES.values():
        seeds = rng.choice(first, max(1, min(patches, count // least_places)), replace=False)
        plans.append((KDTree(scans.offsets[seeds]).query(scans.offsets)[1], needed // 2))
    # Each place has the same chance to be asked, however many scans were taken there.
    chances = 1 / np.bincount(place)[place]
    tested = False
    for scale, (groups, n_folds) in enumerate(plans):
        parts = rng.permutation(groups.max() + 1)[groups] % PARTS
        for part in range(n_folds):
            kept = scans.take(parts != part)
            held = np.flatnonzero((parts == part) & _answerable(scans.rss, kept))
            if len(held):
                tested = True
                yield _fold(scans, kept, held, chances[held], scale, rng)
    if not tested:  # one place, or places that share no antenna: nothing can be held out
        yield _fold(scans, scans, first, np.ones(count), 0, rng)


def _answerable(rss: Doubles, kept: Scans) -> Mask:
    return np.asarray((~np.isnan(rss) & ~np.isnan(kept.rss).all(axis=0)).any(axis=1))


def _fold(
    scans: Scans, kept: Scans, held: Indices, chances: Doubles, scale: int, rng: np.random.Generator
) -> Fold:
    size = min(QUERY_ROWS, len(held))
    rows, queries = [], []
    for how in DISTURBANCES.values():
        rows.append(rng.choice(held, size, replace=False, p=chances / chances.sum()))
        queries.append(scans.disturbed(rows[-1], how, rng))
    rss = np.vstack(queries)
    cases = np.repeat(np.arange(len(rows)) + scale * len(rows), size)
    asked = _answerable(rss, kept)
    return Fold(kept, rss[asked], np.concatenate(rows)[asked], cases[asked])
