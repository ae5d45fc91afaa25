"""Cross-validation of one survey, in which no row is placed by a model that saw its like."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError
from ..io.surveys.locations import Locations
from ..io.surveys.survey import Survey
from .methods import Plan
from .progress import Progress, part

Indices = NDArray[np.intp]


def places(survey: Survey) -> Indices:
    """A number for each distinct position, building and floor."""
    keys = pd.DataFrame(survey.positions).assign(level=survey.levels)
    return keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy(np.intp)


def stretches(survey: Survey, count: int) -> Indices:
    """`count` runs of scans that follow one another in time, within a track where possible."""
    assert survey.times is not None
    rank = np.argsort(np.lexsort([survey.times, survey.walks]))
    return np.asarray(rank * count // len(rank), np.intp)


def split(survey: Survey, folds: int, seed: int, *, follow: bool) -> tuple[Indices, str]:
    """Each row's fold, and what is held out together."""
    if survey.tracks is not None and survey.tracks.max() > survey.tracks.min():
        groups, name = pd.factorize(survey.tracks)[0], "tracks"
    elif follow:
        groups, name = pd.factorize(stretches(survey, folds))[0], "stretches of time"
    else:
        groups, name = places(survey), "places"
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise InputError("cross-validation needs scans at two places or more; give a `test` file")
    # The largest group goes first, each into the emptiest fold, so that the folds are alike.
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    filled, fold = np.zeros(min(folds, len(sizes)), int), np.empty(len(sizes), np.intp)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold[group] = filled.argmin()
        filled[fold[group]] += sizes[group]
    return fold[groups], f"{len(filled)} folds, holding out whole {name} ({len(sizes)} in all)"


def cross_validate(
    survey: Survey, fold: Indices, plan: Plan, progress: Progress
) -> list[Locations]:
    """Each method's answers for every row, from the models fitted to the other folds."""
    count, rows, answers = int(fold.max()) + 1, [], []
    for number in range(count):
        step = part(progress, number, count)
        training, testing = survey.take(fold != number), survey.take(fold == number)
        if not (testing.heard_antennas & training.heard_antennas).any():
            continue
        found = plan.answers(plan.fit(training, part(step, 0, 1 + plan.compare)), testing)
        if plan.compare:
            found += plan.rivals(training, testing, part(step, 1, 2))
        rows.append(np.flatnonzero(fold == number))
        answers.append(found)
    if not rows:
        raise InputError("no fold hears an antenna that the others hear, so none can be located")
    order = np.concatenate(rows)
    return [_reunited(parts, order, survey) for parts in zip(*answers, strict=True)]


def _reunited(parts: Sequence[Locations], rows: Indices, survey: Survey) -> Locations:
    arrays = {}
    for name, first in vars(parts[0]).items():
        if isinstance(first, np.ndarray):
            values = np.concatenate([getattr(each, name) for each in parts])
            blank = "" if values.dtype.kind == "U" else np.nan
            arrays[name] = np.full((len(survey.rss), *values.shape[1:]), blank, values.dtype)
            arrays[name][rows] = values
    return replace(parts[0], survey=survey, **arrays)  # type: ignore[arg-type]
