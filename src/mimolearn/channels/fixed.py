"""Channels that stay as they are drawn."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._checks import RandomSource, complex_matrix, frozen, joined, whole_number
from ..errors import InputError
from .draws import FixedDraw


def complex_normal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Independent circular Gaussians of unit power."""
    return joined(rng.standard_normal((rows, 2 * columns)) / np.sqrt(2))


@dataclass(frozen=True)
class RayleighChannel:
    """Independent complex Gaussian entries of unit mean power."""

    antennas: int
    users: int

    def __post_init__(self) -> None:
        for name in ("antennas", "users"):
            object.__setattr__(self, name, whole_number(getattr(self, name), name))

    def draw(self, rng: RandomSource = None) -> FixedDraw:
        return FixedDraw(complex_normal(np.random.default_rng(rng), self.antennas, self.users))


@dataclass(frozen=True, eq=False, init=False)
class MeasuredChannel:
    """Each draw gives the users different rows of a set of measured channel vectors.

    Parameters
    ----------
    vectors : complex array, shape (measurements, N)
        One scale brings the whole set to unit mean power, so strong and weak users remain.
    users : int
    equal_power : bool
        Scale each vector to unit mean power instead, as ideal power control would.
    """

    vectors: np.ndarray
    users: int

    def __init__(self, vectors: ArrayLike, users: int, *, equal_power: bool = False) -> None:
        vectors = complex_matrix(vectors, "vectors", "measurements, antennas")
        users = whole_number(users, "users")
        if users > len(vectors):
            raise InputError(f"users is {users}, but vectors has only {len(vectors)} rows")
        power = np.mean(np.abs(vectors) ** 2, axis=1, keepdims=True)
        if not power.all():
            raise InputError(f"row {np.argmin(power)} of vectors is all zero")
        scale = np.sqrt(power if equal_power else power.mean())
        vars(self).update(vectors=frozen(vectors / scale), users=users)

    @property
    def antennas(self) -> int:
        return self.vectors.shape[1]

    def draw(self, rng: RandomSource = None) -> FixedDraw:
        rows = np.random.default_rng(rng).choice(len(self.vectors), self.users, replace=False)
        return FixedDraw(self.vectors[rows].T)
