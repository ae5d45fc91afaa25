"""Fixes of the training tracks, each from a localizer that did not see that part of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ..._checks import Doubles
from ..base import Indices, Mask
from ..localizer import HeldOut, Progress
from .timeline import Timeline

LEAST_TRACKS = 4  # fewer cannot be held out whole, so they are cut
STRETCHES = 40
LEAST_STRETCH = 15  # scans
MOST_ROWS = 3000  # to learn from
FOLDS = 4


def groups_along(line: Timeline) -> Indices:
    """Each row's track or, if there are too few tracks, its stretch of one."""
    starts = np.isinf(line.steps)
    if starts.sum() < LEAST_TRACKS:
        starts[:: max(len(starts) // STRETCHES, LEAST_STRETCH)] = True
    return line.restored(np.cumsum(starts) - 1)


def rows_to_learn_from(line: Timeline, rng: np.random.Generator) -> Mask:
    """At most about `MOST_ROWS` rows, in runs along the tracks."""
    runs = np.arange(len(line.order)) // (MOST_ROWS // STRETCHES)
    return line.restored(rng.permutation(runs[-1] + 1)[runs] < STRETCHES)


def refitted(
    model: Any,
    rss: Doubles,
    positions: Doubles,
    levels: Indices,
    groups: NDArray[Any],
    asked: Mask,
    report: Progress,
) -> HeldOut:
    """For a localizer with no `cross_fit`: fit a copy for each fold of the groups."""
    (n, d), n_floors = positions.shape, levels.max() + 1
    found = HeldOut(*(np.full(shape, np.nan) for shape in ((n, d), (n, d, d), (n, n_floors))))
    parts = np.unique(groups, return_inverse=True)[1] % FOLDS
    for part in range(FOLDS):
        report(part / FOLDS)
        kept, held = parts != part, np.flatnonzero(asked & (parts == part))
        if not kept.any() or not len(held):
            continue
        floors = {"floor": levels[kept]} if n_floors > 1 else {}
        copy = clone(model).fit(rss[kept], positions[kept], **floors)
        found.positions[held], found.cov[held] = copy.predict(rss[held], return_cov=True)
        if floors:
            found.floor_proba[held] = 0
            found.floor_proba[np.ix_(held, copy.floors_)] = copy.predict_floor_proba(rss[held])
    return found
