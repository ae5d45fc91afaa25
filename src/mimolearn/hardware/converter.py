"""The biased, clipped mid-rise converter."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._checks import (
    aligned_zeros,
    as_complex,
    as_real,
    finite,
    frozen,
    not_finite_error,
    parts,
    whole_number,
)
from ..capabilities import acts_as
from ..errors import InputError
from ..state import ANTENNAS, Array, Fields, Maybe, Sizes, saved

_RUN = 64  # the kernel's RUN


def checked_bits(bits: int | None) -> int | None:
    return None if bits is None else whole_number(bits, "bits", most=16)


class QuantizerForm(NamedTuple):
    """All that a converter does, for a kernel that stands in for it."""

    bits: int | None
    bias: np.ndarray  # of each real converter, as `ADC.per_part` gives them
    steps: np.ndarray


@saved(bits=Maybe(int), full_scale=Array(float, ..., finite=False), bias=Array(complex, ...))
@dataclass(frozen=True, eq=False, init=False)
class ADC:
    """Adds a fixed bias, then quantizes real and imaginary parts apart: eq. (4)-(5).

        r = step * (clip(floor((y + bias) / step), -L, L - 1) + 1/2)

    with L = 2**(bits - 1) and step = full_scale / L, so there are exactly 2**bits levels.

    Parameters
    ----------
    bits : int or None
        Resolution, from 1 to 16. None adds the bias without quantizing.
    full_scale : float or array, shape (N,)
        Each part is clipped to +-full_scale.
    bias : complex or array, shape (N,)
    """

    bits: int | None
    full_scale: np.ndarray
    bias: np.ndarray
    antennas: int | None = field(repr=False)
    immutable: ClassVar[bool] = True  # so the trials of a sweep can share one

    def __init__(
        self, bits: int | None, full_scale: ArrayLike | None = None, bias: ArrayLike = 0.0
    ) -> None:
        bits = checked_bits(bits)
        if full_scale is None and bits is not None:
            raise InputError("full_scale is needed; FrontEnd(bits).for_signal(y) picks one for y")
        if full_scale is None:
            scale = np.array(np.inf)
        else:
            scale = as_real(full_scale, "full_scale").astype(np.float64)
            if not np.all((scale > 0) & (np.isfinite(scale) | (bits is None))):
                raise InputError("full_scale must be positive and finite")
        offset = finite(as_complex(bias, "bias", np.complex128), "bias")
        for name, values in (("full_scale", scale), ("bias", offset)):
            if values.ndim > 1 or values.size == 0:
                raise InputError(
                    f"{name} must be a scalar or one value an antenna, got shape {values.shape}"
                )
        lengths = {len(values) for values in (scale, offset) if values.ndim}
        if len(lengths) > 1:
            raise InputError(f"full_scale has {len(scale)} values but bias has {len(offset)}")
        vars(self).update(
            bits=bits,
            full_scale=frozen(scale),
            bias=frozen(offset),
            antennas=lengths.pop() if lengths else None,
        )

    @property
    def step(self) -> np.ndarray:
        """Distance between levels; zero for a converter that does not quantize."""
        if self.bits is None:
            return np.zeros_like(self.full_scale)
        return self.full_scale / 2 ** (self.bits - 1)

    def per_part(self, antennas: int) -> tuple[np.ndarray, np.ndarray]:
        """Bias and step of each of the 2 * antennas real converters, parts interleaved."""
        return parts(np.full(antennas, self.bias)), np.full(antennas, self.step).repeat(2)

    def quantizer_form(self, antennas: int) -> QuantizerForm | None:
        """None if the conversion has been overridden, or is for another number of antennas."""
        if acts_as(self, ADC, "__call__", "per_part") and self.antennas in (None, antennas):
            return QuantizerForm(self.bits, *self.per_part(antennas))
        return None

    def __call__(self, y: ArrayLike, *, out: np.ndarray | None = None) -> np.ndarray:
        """Convert samples of shape (..., N). The result is complex; complex64 stays complex64.

        `out`, which may be `y` itself, must be a contiguous array of the result's shape and type.
        """
        y = as_complex(y, "y")
        antennas = y.shape[-1] if y.ndim else 1
        if self.antennas not in (None, antennas):
            raise InputError(
                f"y must have {self.antennas} antennas on its last axis, got shape {y.shape}"
            )
        if out is None:
            out = np.empty_like(y)
        else:
            y = _safe_source(y, out)
        if self.bits is None:
            return np.add(finite(y, "y"), self.bias.astype(y.dtype), out=out)
        if y.size:
            values, top = parts(y.reshape(-1)), 2 ** (self.bits - 1) - 0.5
            head = -out.ctypes.data % 64 // values.itemsize
            settings = self._settings(values.dtype, head)
            if not _kernels.common.quantize(values, settings, head, top, parts(out.reshape(-1))):
                raise not_finite_error("y")
        return out

    def _settings(self, dtype: np.dtype, head: int) -> np.ndarray:
        """The kernel's table, placed so that it too is on a cache line after `head` values."""
        tables = vars(self).setdefault("_tables", {})
        if (dtype, head) not in tables:
            bias, step = self.per_part(self.antennas or 1)
            columns, skip = np.arange(len(bias) + _RUN), -head % 16
            table = aligned_zeros((skip + 3 * len(columns),), dtype)[skip:].reshape(3, -1)
            table[:2] = np.stack([bias, step]).take(columns, axis=1, mode="wrap")
            table[2] = 1 / table[1]
            tables[dtype, head] = table
        return tables[dtype, head]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bits, self.full_scale, self.bias)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        adc = cls(**fields)
        if adc.antennas is not None:
            sizes.agree(ANTENNAS, adc.antennas, "the converter")
        return adc


def _safe_source(y: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Check `out`, and return `y` in a form that writing to `out` cannot spoil."""
    if not (
        isinstance(out, np.ndarray)
        and (out.shape, out.dtype) == (y.shape, y.dtype)
        and out.flags.carray
    ):
        raise InputError(f"out must be a writable, contiguous {y.dtype} array of shape {y.shape}")
    if not np.may_share_memory(y, out):
        return y
    finite(y, "y")  # refuse bad input while it is still whole
    return y if y.ctypes.data == out.ctypes.data else y.copy()
