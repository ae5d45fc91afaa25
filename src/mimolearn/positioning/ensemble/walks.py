"""Finding a survey's walks from the old readings that a phone repeats in its next scans."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..base import Indices
from .scans import Scans

NEAR_PLACES = 8
# Of fresh readings in whole dB that differ by at most 1, a third are equal by chance.
CHANCE_SHARE = 1 / 3
LEAST_SCORE = 4.0  # standard deviations above that


def find_walks(scans: Scans) -> Indices | None:
    """Each row's walk, or None if the scans do not repeat each other. Row order plays no part.

    Neighbouring places are on one walk if far more of their readings are equal than chance allows.
    """
    first, place = scans.places
    count, rss = len(first), scans.rss[first]
    rss[rss == np.nanmin(rss)] = np.nan  # a noise floor repeats in any scan
    tree = KDTree(scans.offsets[first])
    near = tree.query(tree.data, np.arange(min(NEAR_PLACES + 1, count)) + 1)[1]
    linked = np.empty(near.shape, bool)
    for rank, others in enumerate(near.T):
        gaps = np.abs(rss - rss[others])
        equal, close = (gaps == 0).sum(axis=1), (gaps <= 1).sum(axis=1)
        spread = np.sqrt(close * CHANCE_SHARE * (1 - CHANCE_SHARE))
        linked[:, rank] = equal - CHANCE_SHARE * close > LEAST_SCORE * spread
    links = csr_array(
        (np.ones(linked.sum()), (np.nonzero(linked)[0], near[linked])), (count, count)
    )
    n_walks, walks = connected_components(links, directed=False)
    # Most places must have been linked, and yet a walk must be a small part of the survey.
    if n_walks > count / 2 or np.bincount(walks).max() > count / 2:
        return None
    return walks[place]
