"""The radio map read for another device: by what a scan hears, not by what it misses."""

import numpy as np
from scipy.special import log_expit, softmax

from ... import _kernels
from ..._checks import Doubles
from ...state import COORDINATES, LIVE_ANTENNAS, Array, Size, saved
from ..radio_map.model import RadioMap
from ..radio_map.search import BLOCK, IMPOSSIBLE, MAX_RSS, POWER, WIDTH
from .candidates import TARGETS, Prediction
from .scans import Scans, strengths

POINTS_A_PLACE = 4
MOST_POINTS = 4000
DEVICE_VAR = 6.0  # dB^2 that another device or day adds to the map's variance
OFFSET_VAR = 6.0**2
# Readings share their errors (one access point has many addresses), so more count as this many.
INDEPENDENT_READINGS = 8
_POINTS = Size("points of the coarse map")


@saved(
    fill_value=float,
    dimensions=COORDINATES,
    targets=Array(float, _POINTS, TARGETS),
    table=Array(np.float32, LIVE_ANTENNAS, 3, _POINTS),
    log_count=Array(float, _POINTS),
)
class HeardMap:
    """Two posterior means on a coarse copy of a radio map.

    `RadioMap` takes silence as evidence, so a device that reports fewer antennas than the survey's
    is drawn to wherever few are heard. Here the first variant is conditioned on the number heard.
    The second ignores silence, and weights each reading by its squared strength.
    """

    def __init__(self, scans: Scans, radio_map: RadioMap) -> None:
        fine = radio_map.table_
        real = np.flatnonzero(fine.silence.ravel() > IMPOSSIBLE / 2)
        count = min(POINTS_A_PLACE * radio_map.n_places_, MOST_POINTS, len(real))
        # Candidates are stored next to their neighbours, so even steps cover the area evenly.
        blocks, slots = np.divmod(real[np.linspace(0, len(real) - 1, count).astype(int)], BLOCK)
        means, variances, odds = fine.table[blocks, :, :, slots].transpose(2, 1, 0)
        precisions, log_chances = 1 / (variances + DEVICE_VAR), log_expit(odds)
        self.fill_value, self.dimensions = scans.fill_value, scans.offsets.shape[1]
        self.table = np.zeros((scans.rss.shape[1], 3, count), np.float32)
        layers = (means - scans.fill_value, precisions, log_chances + np.log(precisions) / 2)
        for layer, values in enumerate(layers):
            self.table[radio_map.heard_antennas_, layer] = values
        self.log_count = np.log(np.exp(log_chances).sum(axis=0, dtype=float))
        floors = np.eye(scans.n_floors)[np.asarray(radio_map.floors_)[fine.levels[blocks]]]
        self.targets = np.hstack([fine.points[blocks, slots] + radio_map.centroid_, floors])

    def __call__(self, rss: Doubles) -> Prediction:
        levels = strengths(rss, self.fill_value).clip(max=MAX_RSS).astype(np.float32)
        levels[:, self.table[:, 1, 0] == 0] = 0  # antennas that the map has never heard
        scores = np.empty((2, len(rss), len(self.targets)), np.float32)
        scratch = np.empty((2, len(self.targets)), np.float32)
        _kernels.positioning.heard_scores(
            levels, self.table, OFFSET_VAR, POWER, WIDTH, scratch, *scores
        )
        heard = np.count_nonzero(levels, axis=1)[:, None]
        scores[0] -= heard * self.log_count
        scores *= INDEPENDENT_READINGS / np.maximum(heard, INDEPENDENT_READINGS)
        posteriors = softmax(scores.astype(float), axis=2)
        estimates = posteriors @ self.targets
        points, mean = self.targets[:, : self.dimensions], estimates[0, :, : self.dimensions]
        products = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
        cov = (posteriors[0] @ products).reshape(*mean.shape, self.dimensions) - mean[
            :, :, None
        ] * mean[:, None]
        cov += 1e-9 * np.abs(products).max() * np.eye(self.dimensions)  # more than rounding takes
        return Prediction(estimates.transpose(1, 0, 2), None, cov)
