"""The SER that LMMSE would have on a channel draw, by which a sweep chooses its draws.

It need not be right: a wrong forecast costs precision, and never biases an estimate.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .. import _kernels
from ..channels.batches import Batch, batch_of, cost_of_a_draw, draw_batch, matrix_at, own_cost
from .experiment import noise_variance

# Receivers that beat LMMSE err on other draws, and those that must learn or meet distortion on
# more. So there are three forecasts, the cautious one last. Each shifts the SINR, and in the first
# a receiver wins back half of the decibels that other users cost. Tuned on ZF and EP.
_SHIFTS = 10 ** (np.array([-1.0, 1.5, -3.0]) / 10)
_DISTORTION = {1: 0.3634, 2: 0.1188, 3: 0.03744, 4: 0.01154}  # Max's, of a Gaussian's power
_FELT_DISTORTION = 0.5  # of that, by a receiver that uses the converters' likelihood
_LEAST_NOISE = 1e-9  # of the signal's power, which keeps the algebra well conditioned
# A moving channel is scored each time that it has changed by this share, up to so many times.
_CHANGE, _MOST_TIMES = 0.5, 8
_MOTION_PROBES = 4  # draws
_USER_COST, _INVERSE_COST = 100, 1  # as in `channels.batches`


class Forecast:
    """The `Scorer` of a flat channel, by default the uplink's, from time `start` to `stop`."""

    def __init__(self, uplink: Any, start: int, stop: int, channel: Any = None) -> None:
        self.uplink, self.start, self.stop = uplink, start, stop
        self.channel = uplink.channel if channel is None else channel

    @property
    def cost(self) -> float:
        users = self.channel.users
        scoring = users * (_USER_COST + _INVERSE_COST * users**2)
        return (cost_of_a_draw(self.channel) + scoring) * len(self.times)

    @property
    def known_tail(self) -> bool:
        return own_cost(self.channel) is not None

    @cached_property
    def times(self) -> list[int]:
        """The middles of equal stretches of the data, in each of which the channel moves little."""
        draws = [self.channel.draw(np.random.default_rng(n)) for n in range(_MOTION_PROBES)]

        def at(time: int) -> np.ndarray:
            return np.array([matrix_at(self.channel, each, time) for each in draws])

        count, length, first = 1, self.stop - self.start, at(self.start)
        most = _CHANGE * np.linalg.norm(first)
        while (
            count < _MOST_TIMES and np.linalg.norm(at(self.start + length // count) - first) > most
        ):
            count *= 2
        return [self.start + length * (2 * n + 1) // (2 * count) for n in range(count)]

    def draw(self, rng: np.random.Generator, snr_db: float) -> tuple[np.ndarray, Any]:
        draw = self.channel.draw(rng)
        return self._scores(batch_of(self.channel, [draw]), snr_db), draw

    def draws(
        self, rng: np.random.Generator, count: int, snr_db: float
    ) -> tuple[np.ndarray, Callable[[int], Any]]:
        batch = draw_batch(self.channel, rng, count)
        return self._scores(batch, snr_db), batch.draw

    def _scores(self, batch: Batch, snr_db: float) -> np.ndarray:
        from scipy.special import erfc

        spacing, neighbours = self._geometry
        total = np.zeros(1)
        for time in self.times:
            alone, sinr = self._sinr(batch.grams(time), noise_variance(snr_db))
            sinr = np.stack([np.sqrt(alone * sinr), sinr, sinr])
            union = neighbours / 2 * erfc(spacing / 2 * np.sqrt(_SHIFTS[:, None, None] * sinr))
            total = total + np.mean(union / (1 + union / 2), axis=1)  # the bound overcounts
        return np.minimum(total / len(self.times), 1)

    def _sinr(self, grams: np.ndarray, noise_var: float) -> tuple[np.ndarray, np.ndarray]:
        """Of each user alone, and of its unbiased LMMSE estimate; both of shape (K, draws)."""
        users, _, _, count = grams.shape
        own = np.arange(users)
        if (levels := self.uplink.user_power_db) is not None:
            sizes = 10 ** (np.asarray(levels) / 20)
            grams *= np.outer(sizes, sizes)[..., None, None]
        power = grams[own, own, 0].sum(axis=0) / self.channel.antennas
        noise = noise_var + self._distortion * (power + noise_var) + _LEAST_NOISE * power + 1e-100
        grams *= 1 / noise
        alone = grams[own, own, 0].clip(0)
        grams[own, own, 0] += 1
        errors = np.empty((users, count))
        _kernels.common.inverse_diagonals(grams, np.empty((users + 1, 2, count)), errors)
        return alone, 1 / errors.clip(1e-100, 1) - 1

    @cached_property
    def _geometry(self) -> tuple[float, float]:
        """The least distance between points, and how many neighbours a point has there."""
        points = self.uplink.constellation.points
        distances = np.abs(points[:, None] - points)[~np.eye(len(points), dtype=bool)]
        return distances.min(), np.sum(distances < 1.01 * distances.min()) / len(points)

    @cached_property
    def _distortion(self) -> float:
        """The converters' noise, over their input's power."""
        resolutions = np.ravel([getattr(self.uplink.front_end, "bits", None)]).tolist()
        shares = [_DISTORTION.get(bits, 3.5 * 4.0 ** -(bits or np.inf)) for bits in resolutions]
        return float(_FELT_DISTORTION * np.mean(shares) / (1 - np.mean(shares)))
