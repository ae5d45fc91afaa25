"""Training scans, pooled by place or disturbed to resemble later queries."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from ..._checks import Doubles
from ..base import Indices, Mask

FADE_OUT_DB = 5.0  # the scale over which a reading's chance of being lost falls with its strength


class Disturbance(NamedTuple):
    """How a query differs from the survey."""

    noise_db: float  # standard deviation, independent at each antenna
    offset_db: float  # standard deviation, common to a scan
    loss: float  # the chance that a weak reading is lost
    change: float = 0.0  # the chance that an antenna has moved or gone: it reads as elsewhere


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

    def places(self) -> tuple[Indices, Indices]:
        """Each place's first row, and each row's place. A place is a position on a floor."""
        keys = np.column_stack([self.offsets, self.levels])
        return np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:]

    def pooled(self) -> Self:
        """One row a place: the mean of its scans, with "not heard" counted as the fill value."""
        first, place = self.places()
        shares = csr_array((1 / np.bincount(place)[place], (place, np.arange(len(place)))))
        mean = shares @ strengths(self.rss, self.fill_value)
        return replace(self.take(first), rss=np.where(mean > 0, mean + self.fill_value, np.nan))

    def disturbed(self, rows: Indices, how: Disturbance, rng: np.random.Generator) -> Doubles:
        """The RSS of `rows` as another device might report it on another day."""
        clean = self.rss[rows]
        weakest = np.nanmin(self.rss)
        rss = clean + rng.normal(0, how.noise_db, clean.shape)
        rss += rng.normal(0, how.offset_db, (len(clean), 1))
        if how.change:
            elsewhere = np.take_along_axis(self.rss, rng.integers(len(self.rss), size=rss.shape), 0)
            rss = np.where(rng.random(rss.shape) < how.change, elsewhere, rss)
        if not np.isnan(self.rss).any():
            # Every antenna always reports, so weak signals show as the noise floor, if at all.
            has_floor = np.count_nonzero(self.rss == weakest) > 1
            return np.where(clean > weakest, rss.clip(weakest), weakest) if has_floor else rss
        weak = np.nanpercentile(self.rss, 25)
        lost = rng.random(rss.shape) < how.loss * expit((weak - rss) / FADE_OUT_DB)
        rss[lost | (rss < weakest)] = np.nan
        silent = np.isnan(rss).all(axis=1)
        rss[silent] = clean[silent]
        return rss


def strengths(rss: Doubles, fill_value: float) -> Doubles:
    """dB above the fill value, and 0 where not heard."""
    return np.ascontiguousarray(np.fmax(rss - fill_value, 0))
