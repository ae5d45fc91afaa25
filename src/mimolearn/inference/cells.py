"""What a converter's output says about its input."""

from typing import Any, NamedTuple, Self

import numpy as np

from .. import _kernels
from .._checks import joined, parts
from ..errors import InputError
from ..hardware import ADC
from ..state import LIVE_ANTENNAS, Array, Fields, Number, Sizes, require, saved

_LEAST_NOISE = 0.4  # tuned: of the rounding error, with one QPSK user
_OPEN = 1e12  # steps: where the outermost cells end


class Linearized(NamedTuple):
    """A Gaussian stand-in for the converters' likelihood about a prediction."""

    samples: np.ndarray  # (T, N) complex
    variance: np.ndarray  # (N,), of samples about the prediction
    misfit: np.ndarray  # (N,), above 1 where the noise is larger than assumed
    misfit_error: np.ndarray  # (N,), the standard error of its logarithm


@saved(step=Array(float, 2 * LIVE_ANTENNAS), top=Number(float, least=0.5, most=2**15))
class Cells(NamedTuple):
    """The cells of 2N real converters, parts interleaved."""

    step: np.ndarray
    top: float  # the highest level, in steps

    @classmethod
    def of(cls, adc: ADC | None, antennas: int) -> "Cells | None":
        if adc is None or adc.bits is None:
            return None
        return cls(adc.per_part(antennas)[1], 2 ** (adc.bits - 1) - 0.5)

    def at(self, antennas: np.ndarray) -> "Cells":
        return Cells(self.step[antennas.repeat(2)], self.top)

    def edges(self, received: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper edges of the cells that were read, shape (T, 2N)."""
        levels = parts(received) / self.step
        low = np.where(levels < 0.5 - self.top, -_OPEN, levels - 0.5)
        high = np.where(levels > self.top - 0.5, _OPEN, levels + 0.5)
        return low * self.step, high * self.step

    def least_noise(self, users: int, order: int) -> np.ndarray:
        """For each antenna, the noise under which few users' symbols meet too few edges to show it.

        Their rounding errors then repeat, and are far from the Gaussian that all else assumes.
        """
        patterns = float(order) ** min(users, 8) / 4  # a quarter turn changes nothing
        return _LEAST_NOISE * (users / patterns) ** 2 * self.rounding_var

    @property
    def rounding_var(self) -> np.ndarray:
        return self.step[::2] ** 2 / 6

    def matter(self, received: np.ndarray, residual_var: np.ndarray) -> bool:
        """Whether rounding or clipping is more than a little extra noise."""
        clipped = np.mean(np.abs(parts(received)) > (self.top - 0.5) * self.step)
        return bool(clipped > 0.02 or np.median(self.rounding_var / residual_var) > 0.25)

    def levels(self, samples: np.ndarray) -> np.ndarray:
        """What the converters read for these inputs."""
        steps = np.floor(parts(samples) / self.step) + 0.5
        return joined(np.clip(steps, -self.top, self.top) * self.step)

    def require_levels(self, received: np.ndarray) -> None:
        received = received[received.any(axis=1)]  # rows of zeros are dropped samples
        if np.mean(np.abs(parts(received - self.levels(received))) > 0.1 * self.step) > 0.05:
            raise InputError(
                "received does not lie on adc's levels, which are odd multiples of "
                "full_scale / 2**bits; check its bits and full_scale"
            )

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        require(np.all(fields["step"] > 0), "a converter's step is not positive")
        return cls(**fields)


def linearize(
    edges: tuple[np.ndarray, np.ndarray], predicted: np.ndarray, variance: np.ndarray
) -> Linearized:
    """`variance`, shape (N,), is that of the converters' complex input about `predicted`."""
    slope, curvature = np.empty_like(edges[0]), np.empty_like(edges[0])
    _kernels.common.cell_scores(*edges, parts(predicted), variance.repeat(2) / 2, slope, curvature)
    squares = slope * slope
    # A converter that is always far into saturation says almost nothing; keep that finite.
    least = 1e-3 * 4 * len(slope) / variance
    total = _by_antenna(curvature) + least
    mean_curvature = total / (2 * len(slope))
    return Linearized(
        predicted + joined(slope) / mean_curvature,
        2 / mean_curvature,
        (_by_antenna(squares) + least) / total,
        np.sqrt(2 * _by_antenna(squares * curvature) + least**2) / total,
    )


def _by_antenna(values: np.ndarray) -> np.ndarray:
    sums = values.sum(axis=0)
    return sums[::2] + sums[1::2]


def checked_adc(adc: Any) -> ADC | None:
    if not (adc is None or isinstance(adc, ADC)):
        raise InputError(
            f"adc must be an ADC (in a sweep, truth.adc) or None, got {type(adc).__name__}"
        )
    return adc


def known_bias(adc: ADC | None, antennas: int) -> np.ndarray:
    if adc is None:
        return np.zeros(antennas, complex)
    if adc.antennas not in (None, antennas):
        raise InputError(f"adc has {adc.antennas} antennas but received has {antennas}")
    return np.full(antennas, adc.bias)
