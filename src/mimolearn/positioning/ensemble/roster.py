"""Which candidates there are, by name, and how each is fitted."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ..._checks import Doubles
from ...state import COORDINATES, FLOORS, Array, Fields, Size, Sizes, assembled, require, saved
from ..radio_map.model import MapSettings, RadioMap
from .candidates import Candidate, Forest, LocalGP, Neighbours, Prediction
from .scans import Scans

RADIO_MAP = "radio map"
TREES = "trees"
CUE_SOURCE = "neighbours (linear Sørensen)"  # always kept: its distances show how novel a query is
METRICS = ("linear Sørensen", "Sørensen", "Euclidean")
AMONG_SCANS = {f"neighbours ({metric})": metric for metric in (*METRICS, "shared")}
AMONG_PLACES = {f"pooled neighbours ({metric})": metric for metric in METRICS[:2]}
LOCAL_GPS = {f"local GP ({metric})": metric for metric in METRICS}
REPEATS_WORTH_POOLING = 1.5  # scans a place


@saved(model=RadioMap, places=Array(float, Size("places"), COORDINATES), n_floors=FLOORS)
class MapCandidate:
    """`RadioMap`, whose misfits are its residual and its answer's distance from the survey."""

    def __init__(self, scans: Scans, settings: MapSettings | None, seed: int) -> None:
        self.model = RadioMap(settings=settings, random_state=seed)
        self.model.fit(scans.rss, scans.offsets, floor=scans.levels)
        self.places = np.unique(scans.offsets, axis=0)
        self.n_floors = scans.n_floors

    def __call__(self, rss: Doubles) -> Prediction:
        fix = self.model.locate(rss)
        floors = np.zeros((len(rss), self.n_floors))
        floors[:, self.model.floors_] = fix.floor_probability
        gaps = cdist(fix.position, self.places).min(axis=1)
        misfit = np.column_stack([fix.residual_var, gaps])
        return Prediction(np.hstack([fix.position, floors])[:, None], misfit, fix.cov)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        floors = fields["model"].floors_  # they index the blend's floors
        require(np.array_equal(floors, range(sizes[FLOORS])), "the map has an unknown floor")
        return assembled(cls, fields)


def names_for(scans: Scans) -> list[str]:
    repeats = len(scans.rss) / len(scans.places()[0])
    pooled = AMONG_PLACES if repeats >= REPEATS_WORTH_POOLING else {}
    return [RADIO_MAP, *AMONG_SCANS, *pooled, *LOCAL_GPS, TREES]


def fit_candidates(
    names: Iterable[str], scans: Scans, settings: MapSettings, rng: np.random.Generator
) -> dict[str, Candidate]:
    pooled = scans.pooled()

    def fit(name: str) -> Candidate:
        if name == RADIO_MAP:
            return MapCandidate(scans, settings, seed=0)
        if name == TREES:
            return Forest.grow(scans, rng)
        if name in LOCAL_GPS:
            return LocalGP(pooled, LOCAL_GPS[name])
        if name in AMONG_PLACES:
            return Neighbours(pooled, AMONG_PLACES[name])
        return Neighbours(scans, AMONG_SCANS[name], gives_cues=name == CUE_SOURCE)

    return {name: fit(name) for name in names}
