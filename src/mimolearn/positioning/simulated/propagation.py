"""Simulated RSS at distributed antennas: path loss, shadowing, fading and a noise floor."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist

from ..._checks import (
    RandomSource,
    as_doubles,
    as_rows,
    output_dtype,
    positive_number,
    real_number,
    whole_number,
)
from ...errors import InputError


@dataclass(frozen=True)
class PathLoss:
    """Continuous multi-slope path loss.

    The loss is `reference_loss_db` up to `breakpoints_m[0]`. From breakpoint i to the next it
    grows by 10 * exponents[i] dB a decade. The defaults are assumed, not taken from the paper.
    """

    reference_loss_db: float = 47.5
    breakpoints_m: tuple[float, ...] = (10.0, 45.0)
    exponents: tuple[float, ...] = (2.0, 6.7)

    def __post_init__(self) -> None:
        real_number(self.reference_loss_db, "reference_loss_db")
        breakpoints = as_doubles(self.breakpoints_m, "breakpoints_m", ndim=1)
        if not len(breakpoints) or (np.diff(breakpoints, prepend=0) <= 0).any():
            raise InputError(f"breakpoints_m must be positive and rising, got {self.breakpoints_m}")
        if len(as_doubles(self.exponents, "exponents", ndim=1)) != len(breakpoints):
            raise InputError("exponents must have one entry for each of breakpoints_m")

    def __call__(self, distance_m: ArrayLike) -> NDArray[np.floating]:
        """The loss in dB, in the shape of `distance_m`."""
        distances = as_doubles(np.ravel(distance_m), "distance_m", ndim=1)
        if (distances < 0).any():
            raise InputError("distance_m must not be negative")
        loss = np.full(len(distances), self.reference_loss_db, dtype=float)
        ends = (*self.breakpoints_m[1:], np.inf)
        for start, end, exponent in zip(self.breakpoints_m, ends, self.exponents, strict=True):
            loss += 10 * exponent * np.log10(np.clip(distances, start, end) / start)
        return loss.reshape(np.shape(distance_m)).astype(output_dtype(distance_m), copy=False)


@dataclass(frozen=True, eq=False)
class DistributedAntennas:
    """Antennas at known places, each of which measures the power received from a user.

        rss = max(transmit_power_dbm - path_loss(distance) + shadowing + fading, noise_floor_dbm)

    `positions` has shape (M, d), in metres. `noise_floor_dbm=None` removes the floor.

    Examples
    --------
    >>> import numpy as np
    >>> from mimolearn.positioning import DistributedAntennas
    >>> layout = DistributedAntennas.random(8, side_m=50, rng=0)
    >>> surveyed = np.random.default_rng(1).uniform(0, 50, (60, 2))
    >>> layout.rss(surveyed, shadowing_var=4, rng=2).shape
    (60, 8)
    """

    positions: ArrayLike
    path_loss: PathLoss = field(default_factory=PathLoss)
    transmit_power_dbm: float = 21.0
    noise_floor_dbm: float | None = -107.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "positions", as_rows(self.positions, "positions").copy())
        real_number(self.transmit_power_dbm, "transmit_power_dbm")
        if self.noise_floor_dbm is not None:
            real_number(self.noise_floor_dbm, "noise_floor_dbm")

    @classmethod
    def random(cls, antennas: int, *, side_m: float = 500.0, rng: RandomSource = None) -> Self:
        """The paper's layout: antennas drawn uniformly over a square with a corner at (0, 0)."""
        antennas, side_m = whole_number(antennas, "antennas"), positive_number(side_m, "side_m")
        return cls(np.random.default_rng(rng).uniform(0, side_m, (antennas, 2)))

    def rss(
        self,
        users: ArrayLike,
        *,
        shadowing_var: float = 0.0,
        fading_slots: int | None = None,
        shadowing_spots: int = 1,
        rng: RandomSource = None,
    ) -> NDArray[np.floating]:
        """Return RSS in dBm, shape (n, M). The defaults give the paper's noise-free RSS.

        Parameters
        ----------
        users : array of shape (n, d), in metres
        shadowing_var : float
            The variance of log-normal shadowing in dB^2, independent for each user and antenna.
        fading_slots : int or None
            Time averaging: power is averaged over this many independent Rayleigh fades. 1 is a
            single snapshot; None is the limit of many, in which no fading is left.
        shadowing_spots : int
            Spatial averaging, which needs the user's position: RSS in dB is averaged over this
            many spots, with the same path loss and independent shadowing and fading.
        """
        antennas = np.asarray(self.positions)
        places = as_rows(users, "users", antennas.shape[1])
        real_number(shadowing_var, "shadowing_var", least=0)
        shadowing_spots = whole_number(shadowing_spots, "shadowing_spots")
        if fading_slots is not None:
            fading_slots = whole_number(fading_slots, "fading_slots")
        generator = np.random.default_rng(rng)
        mean = self.transmit_power_dbm - self.path_loss(cdist(places, antennas))
        floor = -np.inf if self.noise_floor_dbm is None else self.noise_floor_dbm
        total = np.zeros(mean.shape)
        for _ in range(shadowing_spots):
            reading = generator.normal(mean, np.sqrt(shadowing_var)) if shadowing_var else mean
            if fading_slots is not None:
                # The mean of independent unit exponentials, which Rayleigh powers are, is gamma.
                power = generator.gamma(fading_slots, 1 / fading_slots, mean.shape)
                reading = reading + 10 * np.log10(power)
            total += np.maximum(reading, floor)
        return (total / shadowing_spots).astype(output_dtype(users), copy=False)
