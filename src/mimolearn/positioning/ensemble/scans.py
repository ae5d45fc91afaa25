"""Training scans, pooled by place or disturbed to resemble later queries."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import expit

from ..._checks import Doubles
from ..base import Indices, Mask

FADE_OUT_DB = 5.0  # the scale over which a reading's chance of being lost falls with its strength
SMOOTHED_PLACES = 13
SMOOTHING_RANK = 3  # the smoothing's width is the distance to this nearest place


class Disturbance(NamedTuple):
    """How a query differs from the survey."""

    noise_db: float  # standard deviation, independent at each antenna
    offset_db: float  # standard deviation, common to a scan
    loss: float  # the chance that a weak reading is lost
    change: float = 0.0  # the chance that an antenna has moved or gone: it reads as elsewhere
    deafness: float = 0.0  # the mean share of a scan's readings, mostly the weakest, not reported


@dataclass(frozen=True)
class Scans:
    """RSS (n, M), offsets (n, d) and floor indices (n,), with what the whole survey sets."""

    rss: Doubles
    offsets: Doubles
    levels: Indices
    n_floors: int
    fill_value: float

    @property
    def targets(self) -> Doubles:
        """What the candidates estimate: the offsets, then one indicator a floor."""
        return np.hstack([self.offsets, np.eye(self.n_floors)[self.levels]])

    def take(self, rows: Indices | Mask) -> Self:
        return replace(
            self, rss=self.rss[rows], offsets=self.offsets[rows], levels=self.levels[rows]
        )

    @cached_property
    def heard(self) -> csr_array:
        """The strengths, as a sparse matrix."""
        rows, antennas = np.nonzero(self.rss > self.fill_value)
        return csr_array(
            (self.rss[rows, antennas] - self.fill_value, (rows, antennas)), self.rss.shape
        )

    @cached_property
    def places(self) -> tuple[Indices, Indices]:
        """Each place's first row, and each row's place. A place is a position on a floor."""
        keys = np.column_stack([self.offsets, self.levels])
        return np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:]

    def pooled(self) -> Self:
        """One row a place: the mean of its scans, with "not heard" counted as the fill value."""
        return self._at_places((self._pooling() @ self.heard).toarray())

    def smoothed(self) -> Self:
        """One row a place, averaged with the places next to it, which takes out much of the fading.

        The mean is of the strengths' e-th power, as Sørensen's distance compares them.
        """
        first = self.places[0]
        apart = 1e3 * (np.ptp(self.offsets) + 1)  # so that no other floor is near
        tree = KDTree(np.column_stack([self.offsets[first], apart * self.levels[first]]))
        gaps, near = tree.query(tree.data, np.arange(min(SMOOTHED_PLACES, len(first))) + 1)
        widths = np.where(gaps < apart, gaps, 0)[:, : SMOOTHING_RANK + 1].max(axis=1, keepdims=True)
        weights = np.exp(-((gaps / (widths + 1e-9)) ** 2))
        weights /= weights.sum(axis=1, keepdims=True)
        rows = np.repeat(np.arange(len(first)), near.shape[1])
        shares = csr_array((weights.ravel(), (rows, near.ravel())))
        mean = (shares @ (self._pooling() @ self.heard.power(np.e))).power(1 / np.e)
        return replace(self._at_places(mean.toarray()), offsets=shares @ self.offsets[first])

    def _pooling(self) -> csr_array:
        place = self.places[1]
        return csr_array((1 / np.bincount(place)[place], (place, np.arange(len(place)))))

    def _at_places(self, strengths: Doubles) -> Self:
        rss = np.where(strengths > 0, strengths + self.fill_value, np.nan)
        return replace(self.take(self.places[0]), rss=rss)

    @cached_property
    def _readings(self) -> tuple[float, float, bool, bool]:
        """The weakest reading, a weak one, whether all are heard, whether the weakest recurs."""
        values = self.rss[~np.isnan(self.rss)]
        weakest, weak = np.percentile(values, [0, 25])
        return weakest, weak, values.size == self.rss.size, (values == weakest).sum() > 1

    def disturbed(self, rows: Indices, how: Disturbance, rng: np.random.Generator) -> Doubles:
        """The RSS of `rows` as another device might report it on another day."""
        clean = self.rss[rows]
        weakest, weak, complete, has_floor = self._readings
        rss = clean + rng.normal(0, how.noise_db, clean.shape)
        rss += rng.normal(0, how.offset_db, (len(clean), 1))
        if how.change:
            elsewhere = np.take_along_axis(self.rss, rng.integers(len(self.rss), size=rss.shape), 0)
            rss = np.where(rng.random(rss.shape) < how.change, elsewhere, rss)
        if complete:
            # Every antenna always reports, so weak signals show as the noise floor, if at all.
            return np.where(clean > weakest, rss.clip(weakest), weakest) if has_floor else rss
        lost = rng.random(rss.shape) < how.loss * expit((weak - rss) / FADE_OUT_DB)
        if how.deafness:
            ranks = np.argsort(np.argsort(-(rss + rng.normal(0, FADE_OUT_DB, rss.shape))), axis=1)
            shares = 1 - how.deafness * rng.uniform(0.5, 1.5, (len(rss), 1))
            lost |= ranks >= shares * (~np.isnan(rss)).sum(axis=1, keepdims=True)
        rss[lost | (rss < weakest)] = np.nan
        silent = np.isnan(rss).all(axis=1)
        rss[silent] = clean[silent]
        return rss


def strengths(rss: Doubles, fill_value: float) -> Doubles:
    """dB above the fill value, and 0 where not heard."""
    return np.ascontiguousarray(np.fmax(rss - fill_value, 0))
