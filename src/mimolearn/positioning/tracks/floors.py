"""Floors along a track: a Markov chain over the single scans' floor probabilities."""

from typing import NamedTuple

import numpy as np

from ..._checks import Doubles
from ...state import Number, saved
from . import chains

LEAST_CHANGE = 1e-4  # even between scans of one moment, so that no floor is ever ruled out
DOUBT = 0.01  # the share of a scan's floor probabilities that is spread evenly


@saved(dwell_time=Number(float, above=0), power=Number(float, above=0, most=1))
class FloorChain(NamedTuple):
    """A user draws a new floor every `dwell_time` seconds on average, and after any jump.

    A scan's probabilities count to the `power`, which is under 1 where their errors persist.
    """

    dwell_time: float = 100.0
    power: float = 1.0

    def follow(
        self,
        votes: Doubles,
        steps: Doubles,
        jumps: Doubles,
        smooth: bool,
        before: Doubles | None = None,
    ) -> Doubles:
        """Probabilities (n, floors), from single scans' `votes`, which are NaN if not heard."""
        even = np.full(votes.shape[1], 1 / votes.shape[1])
        stays = (1 - LEAST_CHANGE) * (1 - jumps).clip(0) * np.exp(-steps / self.dwell_time)
        # A scan that starts anew repeats no earlier error, so it counts in full.
        powers = 1 - stays[:, None] * (1 - self.power)
        likelihoods = (np.nan_to_num(votes) + DOUBT * even) ** powers
        found = chains.filtered(likelihoods, stays, even, even if before is None else before)[0]
        return chains.smoothed(found, stays, even) if smooth else found
