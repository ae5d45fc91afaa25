"""The covariance function of the positioning GPs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import _kernels
from ..._checks import Doubles, as_doubles, as_rows, output_dtype, real_number
from ...errors import InputError
from ...state import LIVE_ANTENNAS, Array, Fields, Number, Sizes, saved

TILE_ROWS = 96  # rows of a kernel matrix made at once, so that exp finds them in the cache


@saved(
    signal_var=Number(float, least=0),
    length_scales=Array(float, LIVE_ANTENNAS, above=0),
    linear_var=Number(float, least=0),
    noise_var=Number(float, least=0),
)
@dataclass(frozen=True, eq=False)
class Kernel:
    """ARD squared-exponential + inner product + noise.

        k(a, b) = signal_var exp(-|(a - b) / length_scales|^2 / 2) + linear_var a.b

    Each observation also has independent noise of variance `noise_var`. `length_scales` is one
    number, or one for each input column.
    """

    signal_var: float = 1.0
    length_scales: ArrayLike = 1.0
    linear_var: float = 0.0
    noise_var: float = 0.0

    def __post_init__(self) -> None:
        for name in ("signal_var", "linear_var", "noise_var"):
            real_number(getattr(self, name), name, least=0)
        scales = as_doubles(np.array(self.length_scales, ndmin=1), "length_scales", ndim=1)
        if not (scales > 0).all():
            raise InputError(f"length_scales must be positive, got {scales.min()}")
        object.__setattr__(self, "length_scales", scales)

    @classmethod
    def from_logs(cls, logs: ArrayLike) -> Self:
        """From the logs of (signal_var, each length scale, linear_var, noise_var)."""
        values = np.exp(as_doubles(logs, "logs", ndim=1))
        if len(values) < 4:
            raise InputError(f"logs must have at least 4 entries, got {len(values)}")
        return cls(values[0], values[1:-2], values[-2], values[-1])

    def __call__(self, a: ArrayLike, b: ArrayLike) -> NDArray[np.floating]:
        """The (n, m) covariances between the rows of `a` and of `b`, without noise."""
        left = as_rows(a, "a")
        right = as_rows(b, "b", left.shape[1])
        out = self.smooth_part(left, right)
        if self.linear_var:
            out += (self.linear_var * left) @ right.T
        return out.astype(output_dtype(a, b), copy=False)

    def smooth_part(self, a: Doubles, b: Doubles) -> Doubles:
        """The squared-exponential term alone, for rows already checked."""
        out = np.empty((len(a), len(b)))
        if out.size:
            _kernels.positioning.squared_exponential(
                *self._scaled_pair(a, b), self.signal_var, TILE_ROWS, out
            )
        return out

    def times(self, a: Doubles, b: Doubles, weights: Doubles) -> Doubles:
        """k(a, b) @ weights without the whole matrix in memory, for rows already checked."""
        out = np.empty(len(a))
        tile = np.empty((min(TILE_ROWS, len(a)), len(b)))
        _kernels.positioning.squared_exponential_sums(
            *self._scaled_pair(a, b), self.signal_var, weights, tile, out
        )
        return out + a @ (self.linear_var * (weights @ b))

    def scale(self, rows: Doubles, centre: Doubles) -> Doubles:
        """Rows measured from `centre` in length scales."""
        scales = np.asarray(self.length_scales)
        if len(scales) not in (1, rows.shape[1]):
            raise InputError(
                f"length_scales has {len(scales)} entries for {rows.shape[1]} input columns"
            )
        scaled = rows - centre
        scaled *= 1 / scales
        return scaled

    def _scaled_pair(self, a: Doubles, b: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        centre = b.mean(axis=0)
        right = self.scale(b, centre)
        return self.scale(a, centre), right, 0.5 * np.einsum("ij,ij->i", right, right)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        return cls(**fields)  # which checks them
