"""The textbook methods that a localizer should beat."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor

from .._checks import Doubles

NEIGHBOURS = 5
TREES, TREE_FEATURES = 100, 0.3
BATCH_PAIRS = 2_000_000  # queries times training rows, which bounds the memory


def baselines(
    rss: Doubles,
    positions: Doubles,
    queries: Doubles,
    *,
    seed: int = 0,
    progress: Callable[[float], object] = lambda fraction: None,
) -> dict[str, Doubles]:
    """Each baseline's estimates for every query, by name. RSS is in dB, with NaN for not heard.

    All three see strengths over a fill value, 1 dB under the weakest reading of either set:

    - "5 neighbours": under the Euclidean distance, weighted by 1 / distance.
    - "Sørensen": the same, under sum |a - b| / sum (a + b) on strengths to the power e.
    - "trees": 100 extremely randomised trees, each split among 30% of the antennas.
    """
    fill = np.nanmin(np.r_[np.nanmin(rss), queries.ravel()]) - 1
    rows = ~np.isnan(rss).all(axis=1)
    known, asked = (np.nan_to_num(each - fill) for each in (rss[rows], queries))
    centroid = positions[rows].mean(axis=0)
    offsets = positions[rows] - centroid
    found = {"5 neighbours": _neighbours(known, offsets, asked, "euclidean")}
    progress(1 / 3)
    found["Sørensen"] = _neighbours(known**np.e, offsets, asked**np.e, "braycurtis")
    progress(2 / 3)
    trees = ExtraTreesRegressor(TREES, max_features=TREE_FEATURES, random_state=seed)
    found["trees"] = trees.fit(known, offsets).predict(asked)
    return {name: estimates + centroid for name, estimates in found.items()}


def _neighbours(known: Doubles, offsets: Doubles, asked: Doubles, metric: str) -> Doubles:
    """Weighted by 1 / distance. Ties go to the earlier row; exact matches share all the weight."""
    estimates = []
    for batch in np.array_split(asked, 1 + len(asked) * len(known) // BATCH_PAIRS):
        distances = cdist(batch, known, metric)
        nearest = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]
        distances = np.take_along_axis(distances, nearest, axis=1)
        exact = distances == 0
        weights = np.where(exact[:, :1], exact, 1 / np.where(exact, 1, distances))
        weights /= weights.sum(axis=1, keepdims=True)
        estimates.append(np.einsum("nk,nkd->nd", weights, offsets[nearest]))
    return np.vstack(estimates)
