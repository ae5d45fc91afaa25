"""The users' amplifiers, scaled so that each user sends at unit mean power."""

import copy
from typing import Any

import numpy as np

from .._checks import as_complex, finite
from ..capabilities import offers
from ..errors import InputError
from ..modulation import Constellation


def per_user_amplifiers(amplifier: Any, users: int) -> list[Any]:
    """One callable, or None for an ideal amplifier, for each user."""
    one_each = isinstance(amplifier, list | tuple | np.ndarray)
    amplifiers = list(amplifier) if one_each else [amplifier] * users
    if len(amplifiers) != users:
        raise InputError(f"amplifier lists {len(amplifiers)} amplifiers for {users} users")
    if not all(each is None or callable(each) for each in amplifiers):
        raise InputError("amplifier must be a callable, a list with one for each user, or None")
    return amplifiers


class Transmitters:
    """Turns indices into the samples that enter the channel.

    Attributes
    ----------
    points : complex array, shape (K, order)
        Each user's distorted constellation, at unit mean power.
    tabulated : bool
        Whether `points` says all. An amplifier that is not `memoryless` is called on the samples
        themselves.
    """

    def __init__(self, amplifier: Any, users: int, constellation: Constellation) -> None:
        self.amplifiers = per_user_amplifiers(amplifier, users)
        self.constellation = constellation
        self.tabulated = all(each is None or offers(each, "memoryless") for each in self.amplifiers)
        labels = np.arange(constellation.order)
        if not self.tabulated:
            # Each user gets a copy, so that no state is shared. Memory or noise shows only on a
            # long, shuffled run.
            self.amplifiers = [copy.deepcopy(each) for each in self.amplifiers]
            labels = np.random.default_rng(0).permutation(np.resize(labels, 4096))
        distorted = self._distort(np.tile(constellation.points[labels, None], users))
        self._rms = np.sqrt(np.mean(np.abs(distorted) ** 2, axis=0))
        if not self._rms.all():
            raise InputError(f"the amplifier of user {np.argmin(self._rms)} puts out no power")
        by_label = distorted[np.argsort(labels)].reshape(constellation.order, -1, users)
        self.points = np.ascontiguousarray((by_label.mean(axis=1) / self._rms).T)

    def amplify(
        self, indices: np.ndarray, constellation: Constellation, dtype: np.dtype
    ) -> np.ndarray:
        if self.tabulated and constellation is self.constellation:
            return self.points.astype(dtype)[np.arange(len(self.points)), indices]
        return (self._distort(constellation.points[indices]) / self._rms).astype(dtype)

    def _distort(self, symbols: np.ndarray) -> np.ndarray:
        name = "the amplifier's output"
        out = symbols.copy()
        for user, amplifier in enumerate(self.amplifiers):
            if amplifier is not None:
                column = as_complex(amplifier(symbols[:, user].copy()), name)
                if column.shape != (len(symbols),):
                    raise InputError(f"{name} must have its input's shape, got {column.shape}")
                out[:, user] = finite(column, name)
        return out
