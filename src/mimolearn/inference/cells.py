"""What a converter's output says about its input."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy  # its parts load on first use
from numpy.typing import ArrayLike

from .. import _kernels
from .._checks import joined, parts
from ..errors import InputError
from ..hardware import ADC
from ..modulation import constellation_of
from ..state import LIVE_ANTENNAS, Array, Fields, Maybe, Number, Sizes, require, saved

_LEAST_NOISE = 0.4  # tuned: of the rounding error, with one QPSK user
_OPEN = 1e12  # steps: where the outermost cells end
# Of the range: 8 bits' step. In a mixed array it stands for no quantizing, and no converter counts
# as rounding more finely. The floors on noise follow the rounding, and too low a floor lets one
# antenna's noise collapse on few pilots.
_FINE_STEP = 1 / 128
_NOISE_RANGE = 1e-12, 1e3  # of the signal's power: where a noise variance is searched for
_NOISE_SAMPLES = 2**14  # give it to a few percent


class Linearized(NamedTuple):
    """A Gaussian stand-in for the converters' likelihood about a prediction."""

    samples: np.ndarray  # (T, N) complex
    variance: np.ndarray  # (N,), of samples about the prediction
    misfit: np.ndarray  # (N,), above 1 where the noise is larger than assumed
    misfit_error: np.ndarray  # (N,), the standard error of its logarithm


@saved(
    step=Array(float, 2 * LIVE_ANTENNAS, above=0),
    top=Maybe(Number(float, least=0.5, most=2**15)),
    tops=Maybe(Array(float, 2 * LIVE_ANTENNAS, finite=False)),
)
class Cells(NamedTuple):
    """The cells of 2N real converters, parts interleaved.

    In a mixed array, one that does not quantize has an infinite `top`, and a narrow cell about
    whatever it reads.
    """

    step: np.ndarray
    top: np.ndarray  # the highest level, in steps

    @classmethod
    def of(cls, adc: ADC | None, antennas: int) -> "Cells | None":
        if adc is None or adc.bits is None:
            return None
        step, top = adc.per_part(antennas)[1], np.full(antennas, adc.half_levels - 0.5).repeat(2)
        return cls(np.where(step > 0, step, _FINE_STEP * adc.full_scale.min()), top)

    def at(self, antennas: np.ndarray) -> "Cells":
        """Those of some antennas, given by a mask or by their indices."""
        return Cells(*(each.reshape(-1, 2)[antennas].ravel() for each in self))

    @property
    def bits(self) -> np.ndarray:
        return np.log2(2 * self.top + 1)

    @property
    def is_mixed(self) -> bool:
        return bool(np.any(self.top != self.top[0]))

    @property
    def signs_only(self) -> bool:
        """Whether every converter has 1 bit, so that nothing shows the signal's scale."""
        return bool(self.top.max() < 1)

    def mostly_within(self, bits: int) -> bool:
        """Whether over half of the converters have at most this resolution."""
        return bool(2 * np.count_nonzero(self.top < 2 ** (bits - 1)) > len(self.top))

    def edges(
        self, received: np.ndarray, offset: ArrayLike = 0.0, scale: ArrayLike = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper edges of the cells that were read, shape (T, 2N).

        They are moved by a (2N,) `offset` and then scaled, and have the readings' precision.
        """
        read = parts(received)
        settings = np.empty((4, len(self.step)), read.dtype)
        settings[0], settings[1], settings[2], settings[3] = *self, offset, scale
        low, high = np.empty((2, *read.shape), read.dtype)
        _kernels.common.cell_edges(read, settings, _OPEN, low, high)
        return low, high

    def least_noise(self, users: int, order: int) -> np.ndarray:
        """For each antenna, the noise under which few users' symbols meet too few edges to show it.

        Their rounding errors then repeat, and are far from the Gaussian that all else assumes.
        """
        alike = min(constellation_of(order).symmetry, 4)  # a quarter turn changes nothing
        patterns = float(order) ** min(users, 8) / alike
        return _LEAST_NOISE * (users / patterns) ** 2 * self.rounding_var

    @property
    def rounding_var(self) -> np.ndarray:
        step = self.step[::2]
        if self.is_mixed:
            half_levels = np.where(np.isfinite(self.top[::2]), self.top[::2] + 0.5, 1)
            step = step * np.maximum(_FINE_STEP * half_levels, 1)
        return step**2 / 6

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
        stray = np.abs(parts(received - self.levels(received))) > 0.1 * self.step
        if np.mean(stray & np.isfinite(self.top)) > 0.05:
            raise InputError(
                "received does not lie on adc's levels, which are odd multiples of "
                "full_scale / 2**bits; check its bits and full_scale"
            )

    def to_saved(self) -> Fields:
        if not self.is_mixed and np.isfinite(self.top[0]):
            return {"top": self.top[0], "tops": None}
        return {"top": None, "tops": self.top}

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        top = fields["tops"] if fields["top"] is None else fields["top"]
        require(top is not None and np.all(top >= 0.5), "a converter has no levels")
        return cls(fields["step"], np.full(len(fields["step"]), top, float))


def cell_scores(
    edges: tuple[np.ndarray, np.ndarray], mean: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """First and negated second derivative of each cell's log-probability, in its input's `mean`."""
    slope, curvature = np.empty((2, *mean.shape), mean.dtype)
    scale = (variance**-0.5).astype(mean.dtype)
    _kernels.common.cell_scores(*edges, mean, scale, slope, curvature)
    return slope, curvature


def linearize(
    edges: tuple[np.ndarray, np.ndarray], predicted: np.ndarray, variance: np.ndarray
) -> Linearized:
    """`variance`, shape (N,), is that of the converters' complex input about `predicted`."""
    slope, curvature = cell_scores(edges, parts(predicted), variance.repeat(2) / 2)
    sums = np.zeros((3, slope.shape[1]))
    _kernels.common.score_sums(slope, curvature, sums)
    # A converter that is always far into saturation says almost nothing; keep that finite.
    least, (total, squares, weighted) = (
        1e-3 * 4 * len(slope) / variance,
        sums[:, ::2] + sums[:, 1::2],
    )
    total += least
    mean_curvature = total / (2 * len(slope))
    slope *= (1 / mean_curvature).repeat(2).astype(slope.dtype)
    slope += parts(predicted)
    return Linearized(
        joined(slope),
        2 / mean_curvature,
        (squares + least) / total,
        np.sqrt(2 * weighted + least**2) / total,
    )


def log_probability(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """log P(low < x < high) for a standard normal x, accurate far into either tail."""
    # Mirrored into the lower tail, where the distribution function keeps its precision.
    upper = scipy.special.log_ndtr(np.minimum(high, -low))
    lower = scipy.special.log_ndtr(np.minimum(low, -high))
    return upper + np.log(np.maximum(-np.expm1(lower - upper), 1e-300))


def likeliest_noise(cells: Cells | None, received: np.ndarray, predicted: np.ndarray) -> float:
    """The variance of white complex noise about the converters' `predicted` (T, N) input."""
    power = float(np.mean(np.abs(predicted) ** 2) + np.mean(np.abs(received) ** 2))
    if cells is None:
        return max(float(np.mean(np.abs(received - predicted) ** 2)), _NOISE_RANGE[0] * power)
    rows = slice(None, None, -(-received.size // _NOISE_SAMPLES))
    low, high = (edge - parts(predicted)[rows] for edge in cells.edges(received[rows].copy()))

    def cost(log_var: float) -> float:
        sigma = np.sqrt(np.exp(log_var) / 2)
        # Where no reading contradicts the prediction, the most noise that allows that is safest.
        return -log_probability(low / sigma, high / sigma).sum() - log_var / 2

    bounds = np.log(power * np.array(_NOISE_RANGE))
    found = scipy.optimize.minimize_scalar(cost, bounds=bounds, options={"xatol": 0.01})
    return float(np.exp(found.x))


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
