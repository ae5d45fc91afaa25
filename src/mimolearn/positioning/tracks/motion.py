"""How users move, and how their fixes err."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..._checks import Doubles
from ...state import COORDINATES, Array, Size, saved

AXES = Size("axes of motion")
MAX_AXES = 3  # as in the kernel
FLAT = 1e-4  # an axis with under this share of the longest one's spread does not vary
FULL_MOBILITY = 0.2  # along an axis with under this share, users are slower in proportion
# Without training tracks, the times in which a user may cross the survey's spread once.
CROSSING_SECONDS = np.geomspace(1, 10_000, 11)
TURN_SECONDS = (5.0, 30.0)
ERRORS = ((0.5, 0.1), (0.25, 0.5))  # white and persistent variances


class Motion(NamedTuple):
    """One model of a track. With w white noise, and R a fix's own covariance:

        velocity    an Ornstein-Uhlenbeck process: rms `speed` an axis, time constant `turn_time`
        b           another, of unit variance, with time constant `error_time`
        fix         position + R^(1/2) (sqrt(persistent_var) b + sqrt(white_var) w)

    An outlier has `outlier_var` for `white_var`. After a jump, nothing of the past holds.
    """

    speed: float  # m/s
    turn_time: float = 10.0  # s
    white_var: float = 0.4
    persistent_var: float = 0.4
    error_time: float = 20.0  # s
    outlier_chance: float = 0.05
    outlier_var: float = 4.0
    jump_chance: float = 0.002  # at each scan


# Every scan stands alone. This model takes over wherever the others explain the fixes worse.
UNRELATED = Motion(speed=1.0, white_var=1.0, persistent_var=0.0, jump_chance=1.0)


@saved(axes=Array(float, COORDINATES, AXES), variances=Array(float, AXES))
class Area:
    """The survey's principal axes, longest first, and its positions' variances along them."""

    def __init__(self, offsets: Doubles) -> None:
        variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
        kept = np.flatnonzero(variances >= FLAT**2 * variances[-1])[::-1][:MAX_AXES]
        self.axes = axes[:, kept]
        self.variances = np.maximum(variances[kept], 1e-12)  # a survey of one place has none

    @property
    def spread(self) -> float:
        return float(np.sqrt(self.variances[0]))

    def for_kernel(self) -> tuple[Doubles, Doubles, float]:
        """The variances, each axis's share of the speed, and the density of an unrelated fix."""
        mobility = np.minimum(np.sqrt(self.variances) / (FULL_MOBILITY * self.spread), 1)
        # That of an even spread with these variances.
        return self.variances, mobility, float(1 / np.sqrt(12 * self.variances).prod())


def any_motion(area: Area) -> list[Motion]:
    """Motions that span what a user may do, for the scans' own likelihood to choose from."""
    return [
        Motion(area.spread / crossing, turn, *errors)
        for crossing, turn, errors in product(CROSSING_SECONDS, TURN_SECONDS, ERRORS)
    ]
