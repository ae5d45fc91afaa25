"""Channels that stay as they are drawn."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._checks import RandomSource, complex_matrix, frozen, joined, real_number, whole_number
from ..capabilities import acts_as
from ..errors import InputError
from .batches import Batch, fixed_batch, matrix_cost
from .draws import FixedDraw


def complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Independent circular Gaussians of unit power."""
    return joined(rng.standard_normal((*shape[:-1], 2 * shape[-1])) / np.sqrt(2))


@dataclass(frozen=True)
class RayleighChannel:
    """Complex Gaussian entries of unit mean power, independent from user to user.

        E h[m] conj(h[n]) = correlation**|m - n|

    This is Loyka's exponential model; `correlation` is from 0 to below 1.

    Examples
    --------
    >>> import mimolearn as ml
    >>> draw = ml.RayleighChannel(antennas=64, users=4, correlation=0.5).draw(0)
    >>> draw.matrix(0).shape
    (64, 4)
    """

    antennas: int
    users: int
    _: KW_ONLY
    correlation: float = 0.0

    def __post_init__(self) -> None:
        for name in ("antennas", "users"):
            object.__setattr__(self, name, whole_number(getattr(self, name), name))
        if real_number(self.correlation, "correlation", least=0, most=1) == 1:
            raise InputError("correlation must be below 1")

    def draw(self, rng: RandomSource = None) -> FixedDraw:
        return FixedDraw(self._matrices(np.random.default_rng(rng), 1)[0])

    def batch_cost(self) -> float | None:
        return matrix_cost(self) if acts_as(self, RayleighChannel, "draw") else None

    def batch(self, rng: np.random.Generator, count: int) -> Batch:
        return fixed_batch(self._matrices(rng, count))

    def _matrices(self, rng: np.random.Generator, count: int) -> np.ndarray:
        matrices = complex_normal(rng, count, self.antennas, self.users)
        if self.correlation:  # a first-order autoregression along the array
            matrices[:, 1:] *= np.sqrt(1 - self.correlation**2)
            for antenna in range(1, self.antennas):
                matrices[:, antenna] += self.correlation * matrices[:, antenna - 1]
        return matrices


@dataclass(frozen=True)
class RicianChannel(RayleighChannel):
    """A line of sight to a half-wavelength line array, beside a `RayleighChannel`.

        h[n] = sqrt(k / (1 + k)) exp(j (phase + pi n sin(angle))) + sqrt(1 / (1 + k)) scattered[n]

    with k = 10**(k_factor_db / 10). Each user's phase is uniform, and its angle is uniform within
    +-`max_angle_deg`.

    Examples
    --------
    >>> import mimolearn as ml
    >>> draw = ml.RicianChannel(antennas=64, users=4, k_factor_db=6).draw(0)
    >>> draw.matrix(0).shape
    (64, 4)
    """

    _: KW_ONLY
    k_factor_db: float = 10.0
    max_angle_deg: float = 60.0

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number(self.k_factor_db, "k_factor_db", least=-200, most=200)
        real_number(self.max_angle_deg, "max_angle_deg", least=0, most=90)

    def _matrices(self, rng: np.random.Generator, count: int) -> np.ndarray:
        scattered, k = super()._matrices(rng, count), 10 ** (self.k_factor_db / 10)
        angles, phases = rng.uniform(-1, 1, (2, count, 1, self.users))
        slopes = np.sin(np.radians(self.max_angle_deg) * angles)
        direct = np.exp(1j * np.pi * (phases + np.arange(self.antennas)[:, None] * slopes))
        return (np.sqrt(k) * direct + scattered) / np.sqrt(1 + k)


@dataclass(frozen=True, eq=False, init=False)
class MeasuredChannel:
    """Each draw gives the users different rows of a set of measured channel vectors.

    Parameters
    ----------
    vectors : complex array of shape (measurements, N)
        One scale brings the whole set to unit mean power, so strong and weak users remain.
    users : int
    equal_power : bool
        Scale each vector to unit mean power instead, as ideal power control would.

    Examples
    --------
    >>> import numpy as np
    >>> import mimolearn as ml
    >>> vectors = np.random.default_rng(0).normal(size=(500, 64, 2)) @ [1, 1j]
    >>> ml.MeasuredChannel(vectors, users=4).draw(0).matrix(0).shape
    (64, 4)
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

    def batch_cost(self) -> float | None:
        return matrix_cost(self) / 2 if acts_as(self, MeasuredChannel, "draw") else None

    def batch(self, rng: np.random.Generator, count: int) -> Batch:
        rows = np.empty((count, self.users), np.int64)
        for user, last in enumerate(range(len(self.vectors) - self.users, len(self.vectors))):
            picks = rng.integers(last + 1, size=count)  # Floyd's sampling without replacement
            rows[:, user] = np.where((rows[:, :user] == picks[:, None]).any(axis=1), last, picks)
        return fixed_batch(self.vectors[rng.permuted(rows, axis=1)].transpose(0, 2, 1))
