"""Every candidate's answers to the held-out queries."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..base import Indices, Mask
from ..modes import Halves
from ..radio_map.model import MapSettings
from .blend import Stack
from .candidates import Prediction
from .holdout import GROUPS, hold_out_of, plan
from .roster import CUE_SOURCE, DEFAULT_WEIGHTS, MapCandidate, fit_candidates
from .scans import Scans

BATCH_QUERIES = 500  # bounds the memory of a prediction


class Validation(NamedTuple):
    """Each candidate's prediction for the held-out queries, and those queries' rows and cases."""

    predictions: dict[str, Prediction]
    rows: Indices
    cases: Indices
    units: int  # how many groups there are or, without groups, places
    mode_var: float  # of the truth about the nearer of two clusters of neighbours

    @property
    def fair(self) -> Mask:
        """The queries whose errors may be reported: where there are groups, theirs alone."""
        grouped = hold_out_of(self.cases) == GROUPS
        return grouped if grouped.any() else ~grouped

    def stack(self, names: list[str], dimensions: int) -> Stack:
        return Stack.gather([self.predictions[name] for name in names], dimensions)

    def take(self, queries: Mask) -> "Validation":
        def part(prediction: Any) -> Prediction:
            return Prediction._make(None if each is None else each[queries] for each in prediction)

        predictions = {name: part(each) for name, each in self.predictions.items()}
        return self._replace(
            predictions=predictions, rows=self.rows[queries], cases=self.cases[queries]
        )


def validate(
    scans: Scans,
    groups: NDArray[Any] | None,
    asked: Mask,
    settings: MapSettings,
    rng: np.random.Generator,
    report: Callable[[float], object],
) -> Validation:
    answers: dict[str, list[Prediction]] = {name: [] for name in DEFAULT_WEIGHTS}
    rows, cases, halves = [], [], []
    splits, units = plan(scans, groups, rng)
    for number, split in enumerate(splits):
        report(number / len(splits))
        fold = split.fold(scans, asked, rng)
        batches = np.array_split(fold.rss, 1 + len(fold.rss) // BATCH_QUERIES)
        radio_map = MapCandidate(fold.kept, settings, seed=0)
        candidates: dict[str, Any] = fit_candidates(answers, fold.kept, radio_map, rng)
        for name, candidate in candidates.items():
            answers[name] += [candidate(batch) for batch in batches]
        halves.append(Halves.of(*candidates[CUE_SOURCE].cloud(fold.rss)))
        rows.append(fold.rows)
        cases.append(fold.cases)
    report(1.0)
    predictions = {name: _joined(parts) for name, parts in answers.items()}
    mode_var = Halves(*map(np.concatenate, zip(*halves, strict=True))).blur(
        scans.offsets[np.hstack(rows)]
    )
    return Validation(predictions, np.hstack(rows), np.hstack(cases), units, mode_var)


def _joined(predictions: list[Prediction]) -> Prediction:
    return Prediction._make(
        None if parts[0] is None else np.concatenate(parts)
        for parts in zip(*predictions, strict=True)
    )
