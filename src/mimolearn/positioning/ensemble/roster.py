"""Which candidates there are, by name, and how each is fitted."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ..._checks import Doubles
from ...state import COORDINATES, FLOORS, Array, Fields, Size, Sizes, assembled, require, saved
from ..radio_map.model import CLEAN_VAR, MapSettings, RadioMap
from .candidates import Candidate, Forest, LocalGP, MedianNeighbours, Neighbours, Prediction
from .distances import METRICS
from .heard_map import HeardMap
from .scans import Scans

RADIO_MAP, HEARD_MAP, TREES = "radio map", "radio map (heard only)", "trees"
CUE_SOURCE = "neighbours (balanced Sørensen)"  # always kept: it shows how novel a query is
# Each method's weight before any validation. Those that lean on strong readings, and forgive a
# device's gain and what it misses, start high. The others win only on scans like the survey's own.
DEFAULT_WEIGHTS = {
    RADIO_MAP: 0.06,
    HEARD_MAP: 2.0,
    CUE_SOURCE: 2.0,
    "neighbours (cosine)": 0.5,
    "neighbours (linear Sørensen)": 0.02,
    "neighbours (shared)": 0.02,
    "smoothed neighbours (balanced Sørensen)": 1.5,
    "local GP (balanced Sørensen)": 1.0,
    "local GP (linear Sørensen)": 0.02,
    "local GP (Euclidean)": 0.02,
    TREES: 0.02,
}
EXACT_MAP_WEIGHT = 1e4  # a map that explains its survey to 1 dB is the true model, or near it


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


def default_weights(radio_map: MapCandidate) -> dict[str, float]:
    exact = radio_map.model.map_var_ <= CLEAN_VAR
    return DEFAULT_WEIGHTS | ({RADIO_MAP: EXACT_MAP_WEIGHT} if exact else {})


def fit_candidates(
    names: Iterable[str], scans: Scans, radio_map: MapCandidate, rng: np.random.Generator
) -> dict[str, Candidate]:
    """The methods with these names. `radio_map` has been fitted to the same scans."""
    pooled = scans.pooled()

    def fit(name: str) -> Candidate:
        method, _, metric = name.rstrip(")").partition(" (")
        if method == RADIO_MAP:
            return HeardMap(scans, radio_map.model) if name == HEARD_MAP else radio_map
        if method == TREES:
            return Forest.grow(scans, rng)
        if method == "local GP":
            return LocalGP(pooled, metric)
        if method == "smoothed neighbours":
            return MedianNeighbours(scans.smoothed(), metric)
        if METRICS[metric].balance:
            return MedianNeighbours(scans, metric, gives_cues=name == CUE_SOURCE)
        return Neighbours(scans, metric, gives_cues=metric == "linear Sørensen")

    return {name: fit(name) for name in names}
