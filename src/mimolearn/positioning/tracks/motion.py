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
CROSSING_SECONDS = np.geomspace(1, 10_000, 13)
# And how its fixes may err: the white and persistent variances, and the seconds of persistence.
ERRORS = ((0.03, 0.2, 20.0), (0.1, 0.2, 5.0), (0.3, 0.3, 5.0), (0.7, 0.1, 5.0))


@saved(
    speed=float,
    turn_time=float,
    white_var=float,
    persistent_var=float,
    error_time=float,
    outlier_chance=float,
    outlier_var=float,
    jump_chance=float,
)
class Motion(NamedTuple):
    """One model of a track. With w white noise, and R a fix's own covariance:

        velocity    an Ornstein-Uhlenbeck process: rms `speed` an axis, time constant `turn_time`
        b           another, of unit variance, with time constant `error_time`
        fix         position + R^(1/2) (sqrt(persistent_var) b + sqrt(white_var) w)

    An outlier has `outlier_var` for `white_var`. After a jump, nothing of the past holds.
    """

    speed: float  # m/s
    turn_time: float = 30.0  # s
    white_var: float = 0.4
    persistent_var: float = 0.4
    error_time: float = 20.0  # s
    outlier_chance: float = 0.05
    outlier_var: float = 4.0
    jump_chance: float = 0.003  # at each scan


# Every scan stands alone. This model takes over wherever the others explain the fixes worse.
UNRELATED = Motion(speed=1.0, white_var=1.0, persistent_var=0.0, jump_chance=1.0)
UNRELATED_PRIOR = 0.05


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

    @property
    def least_var(self) -> float:
        """No fix counts as more exact than this."""
        return (FLAT * self.spread) ** 2

    def for_kernel(self) -> tuple[Doubles, Doubles, float]:
        """The variances, each axis's share of the speed, and the density of an unrelated fix."""
        mobility = np.minimum(np.sqrt(self.variances) / (FULL_MOBILITY * self.spread), 1)
        # That of an even spread with these variances.
        return self.variances, mobility, float(1 / np.sqrt(12 * self.variances).prod())


class Option(NamedTuple):
    """A motion in a bank, its prior weight, and any other whose estimate stands for it."""

    motion: Motion
    prior: float
    answer: Motion | None = None


def any_motion(area: Area) -> list[Option]:
    """Motions that span what a user may do, for the scans' own likelihood to choose from."""
    motions = [
        Motion(area.spread / crossing, white_var=white, persistent_var=persistent, error_time=time)
        for crossing, (white, persistent, time) in product(CROSSING_SECONDS, ERRORS)
    ]
    return [Option(motion, 1 / len(motions)) for motion in motions] + no_motion()


def no_motion() -> list[Option]:
    """Scans that are no track: spread over the survey, or drawn from a few places in turn."""
    in_turn = UNRELATED._replace(
        speed=1e-3, white_var=0.05, persistent_var=0.95, error_time=300.0, jump_chance=0.7
    )
    return [Option(UNRELATED, UNRELATED_PRIOR), Option(in_turn, UNRELATED_PRIOR, UNRELATED)]
