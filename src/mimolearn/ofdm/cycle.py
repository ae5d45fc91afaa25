"""Grids that follow each other in a fixed order, as the slots of a radio frame do."""

import hashlib
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from ..errors import InputError
from .grid import Grid

# What a step from one frame's grid to the next one's costs, if their timing does not support it.
# Timing that does costs up to 1.
_IN_ORDER, _OUT_OF_ORDER = 1.0, 2.0


class Cycle:
    """The grids in their order, and which of them their pilots tell apart.

    Grids are twins if they differ in nothing but their first prefix, as slots with transform
    precoding may. Only their place in time tells them apart.

    Attributes
    ----------
    twins : dict
        The numbers of each set of twins, under that of the one with the shortest prefix. A search
        need look only for these keys.
    """

    def __init__(self, grids: Sequence[Grid]) -> None:
        self.grids = checked_cycle(grids)
        self._lengths = np.array([grid.length for grid in self.grids])
        self._times = np.cumsum(self._lengths) - self._lengths
        by_pilots: dict[tuple[bytes, bytes], list[int]] = {}
        for number, grid in enumerate(self.grids):
            key = _digest(grid.pilots), grid.prefix[1:].tobytes()
            by_pilots.setdefault(key, []).append(number)
        for first, *others in by_pilots.values():
            for other in others:
                a, b = self.grids[first], self.grids[other]
                if (a.data != b.data).any() or a.transform_precoding != b.transform_precoding:
                    raise InputError(
                        f"grids {first} and {other} of the cycle have the same pilots but carry "
                        "their data differently, so their frames cannot be told apart"
                    )
        self.twins = {min(each, key=self._lengths.__getitem__): each for each in by_pilots.values()}
        self._keys = {number: key for key, numbers in self.twins.items() for number in numbers}
        self._pilot_symbols = cache(self._digests)

    def expected(self, last: int, earliest: int, latest: int) -> set[int]:
        """The keys of the grids that may come after grid `last`.

        They are the next in order, and those that would start between `earliest` and `latest`
        samples after the last frame's start if frames had been missed.
        """
        numbers = set()
        for twin in self.twins[last]:
            wait = (self._times - self._times[twin] - earliest) % self._lengths.sum()
            numbers |= {(twin + 1) % len(self.grids), *np.flatnonzero(wait <= latest - earliest)}
        return {self._keys[number] for number in numbers}

    def alike(self, key: int) -> set[int]:
        """The keys of the grids that share pilots with this one, and so could pass for it."""
        own = self._pilot_symbols(key)
        return {other for other in self.twins if self._pilot_symbols(other) & own}

    def numbered(self, keys: Sequence[int], starts: Sequence[int], spread: int) -> list[int]:
        """Among each frame's twins, the numbers that best fit the order and the frames' timing.

        This is Viterbi's algorithm. `starts` are the keys' own, and are known to within `spread`.
        """
        ends = np.add(starts, self._lengths[list(keys)])  # which twins share
        costs, choices = np.zeros(len(self.twins[keys[0]])), []
        for (before, after), step in zip(pairwise(keys), np.diff(ends), strict=True):
            old, new = np.array(self.twins[before])[:, None], np.array(self.twins[after])
            cycle_ends, period = self._times + self._lengths, self._lengths.sum()
            error = (cycle_ends[new] - cycle_ends[old] - step + spread) % period - spread
            untimed = np.where(new == (old + 1) % len(self.grids), _IN_ORDER, _OUT_OF_ORDER)
            total = costs[:, None] + np.where(abs(error) < spread, abs(error) / spread, untimed)
            choices.append(total.argmin(axis=0))
            costs = total.min(axis=0)
        # Of equally good paths, take the one that starts earliest in the cycle.
        paths = [np.flatnonzero(np.isclose(costs, costs.min()))]
        for choice in reversed(choices):
            paths.append(choice[paths[-1]])
        best = paths[-1].argmin()
        return [self.twins[key][at[best]] for key, at in zip(keys, reversed(paths), strict=True)]

    def _digests(self, key: int) -> set[bytes]:
        """One for each user's pilots in each symbol that has any."""
        pilots = self.grids[key].pilots
        return {
            _digest(pilots[symbol, :, user]) for symbol, user in np.argwhere(pilots.any(axis=1))
        }


def checked_cycle(grids: Sequence[Grid]) -> tuple[Grid, ...]:
    if not len(grids):
        raise InputError("the cycle holds no grid")
    for number, grid in enumerate(grids):
        if not isinstance(grid, Grid):
            raise InputError(f"a cycle must hold ofdm.Grid objects, got {type(grid).__name__}")
        for name, own, first in (
            ("FFT size", grid.fft_size, grids[0].fft_size),
            ("number of users", grid.users, grids[0].users),
            ("constellation", grid.constellation.name, grids[0].constellation.name),
        ):
            if own != first:
                raise InputError(
                    f"the grids of a cycle must have one {name}, but grid 0 has {first} and grid "
                    f"{number} has {own}"
                )
    return tuple(grids)


def _digest(values: np.ndarray) -> bytes:
    return hashlib.sha256((values + 0.0).tobytes()).digest()  # adding zero turns -0.0 into 0.0
