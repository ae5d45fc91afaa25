"""Forecasts of the SER, for the channels whose draws differ enough to be worth choosing."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..capabilities import offers
from ..channels.batches import Batch, grams_of
from ..simulation.forecast import Forecast

if TYPE_CHECKING:
    from .uplink import Uplink

# Of the mean squared correlation across the band. Measured on TDL-C at 8 x 4: choosing draws halves
# the error of an estimate at 1, gains nothing at 0.83, and loses at 0.6.
_LEAST_COHERENCE = 0.85
# Where a draw is scored, as shares of the band and of the trial: each quarter of either, once.
_BAND_SHARES, _TIME_SHARES = np.array([[1, 3, 5, 7], [3, 7, 1, 5]]) / 8
_CALL_COST, _VALUE_COST, _SINUSOID_COST = 150_000, 40, 200  # as in `channels.batches`


def forecast_for(uplink: "Uplink", length: int) -> Forecast | None:
    """For trials of `length` samples; None where they should sample uniformly."""
    channel, grid = uplink.timed_channel, uplink.grids[0]
    if not offers(channel, "multipath"):
        return Forecast(uplink, 0, length, channel)
    assert uplink.timing is not None
    band_hz = grid.frequencies[[0, -1]] / uplink.timing.sample_s
    if offers(channel, "coherence") and channel.coherence(np.ptp(band_hz)) >= _LEAST_COHERENCE:
        frequencies_hz = band_hz[0] + np.ptp(band_hz) * _BAND_SHARES
        return _MultipathForecast(
            uplink, frequencies_hz, length * uplink.timing.sample_s * _TIME_SHARES
        )
    return None


class _MultipathForecast(Forecast):
    """Scores a draw at pairs of a frequency and a time, whose numbers stand in for times."""

    def __init__(self, uplink: "Uplink", frequencies_hz: np.ndarray, times_s: np.ndarray) -> None:
        super().__init__(uplink, 0, len(times_s), uplink.timed_channel)
        self._frequencies_hz, self._times_s = frequencies_hz, times_s

    @property
    def cost(self) -> float:
        size = self.channel.draw_size
        return _CALL_COST + size * (_VALUE_COST + _SINUSOID_COST / self.channel.antennas)

    @property
    def known_tail(self) -> bool:
        return True

    @cached_property
    def times(self) -> list[int]:
        return list(range(self.stop))

    def draw(self, rng: np.random.Generator, snr_db: float) -> tuple[np.ndarray, Any]:
        scores, draw_of = self.draws(rng, 1, snr_db)
        return scores, draw_of(0)

    def draws(
        self, rng: np.random.Generator, count: int, snr_db: float
    ) -> tuple[np.ndarray, Callable[[int], Any]]:
        batch = self._batch([self.channel.draw(rng) for _ in range(count)])
        return self._scores(batch, snr_db), batch.draw

    def _batch(self, draws: Sequence[Any]) -> Batch:
        ramps = np.exp(-2j * np.pi * np.multiply.outer(self._frequencies_hz, draws[0].delays_s))
        matrices = np.array(
            [np.einsum("tnkp,tkp->tnk", each.gains(self._times_s), ramps) for each in draws]
        )
        return Batch(lambda number: grams_of(matrices[:, number]), draws.__getitem__)
