"""The biased, clipped mid-rise converter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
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
from ..state import ANTENNAS, Array, Fields, ListOf, Maybe, Sizes, saved

_RUN = 64  # the kernel's RUN
_MIXED = 0  # a saved converter's `bits`, which a reader that lacks `antenna_bits` refuses

Bits = int | tuple[int | None, ...] | None
BitsLike = int | Sequence[float | None] | np.ndarray | None


def checked_bits(bits: Any) -> Bits:
    """One resolution, or a tuple of those that a list holds if they differ."""
    if not _is_list(bits):
        return None if bits is None else whole_number(bits, "bits", most=16)
    if not len(bits) or any(_is_list(each) for each in bits):
        raise InputError(f"bits must be one value or a flat list of them, got {bits!r}")
    listed = tuple(
        None if each in (None, math.inf) else whole_number(each, "bits", most=16) for each in bits
    )
    return listed if len(set(listed)) > 1 else listed[0]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) > 0


class QuantizerForm(NamedTuple):
    """All that a converter does, for a kernel that stands in for it."""

    bits: int | None
    bias: np.ndarray  # of each real converter, as `ADC.per_part` gives them
    steps: np.ndarray


@saved(
    bits=Maybe(int),
    antenna_bits=Maybe(ListOf(Maybe(int))),
    full_scale=Array(float, ..., finite=False),
    bias=Array(complex, ...),
)
@dataclass(frozen=True, eq=False, init=False)
class ADC:
    """Adds a fixed bias, then quantizes real and imaginary parts apart: eq. (4)-(5).

        r = step * (clip(floor((y + bias) / step), -L, L - 1) + 1/2)

    with L = 2**(bits - 1) and step = full_scale / L, so there are exactly 2**bits levels.

    Parameters
    ----------
    bits : int, None, or a list with one of those for each antenna
        Resolution, from 1 to 16. None, or inf in a list, adds the bias without quantizing. The
        attribute is a tuple only if the antennas differ.
    full_scale : float or array of shape (N,)
        Each part is clipped to +-full_scale.
    bias : complex or array of shape (N,)

    Examples
    --------
    >>> import mimolearn as ml
    >>> ml.ADC(bits=2, full_scale=1)([[0.1 - 0.6j, 5 + 0.4j]]).tolist()
    [[(0.25-0.75j), (0.75+0.25j)]]
    """

    bits: Bits
    full_scale: np.ndarray
    bias: np.ndarray
    antennas: int | None = field(repr=False)
    immutable: ClassVar[bool] = True  # so the trials of a sweep can share one

    def __init__(
        self, bits: BitsLike, full_scale: ArrayLike | None = None, bias: ArrayLike = 0.0
    ) -> None:
        given: Any = bits
        bits = checked_bits(bits)
        if full_scale is None and bits is not None:
            raise InputError("full_scale is needed; FrontEnd(bits).for_signal(y) picks one for y")
        if full_scale is None:
            scale = np.array(np.inf)
        else:
            scale = as_real(full_scale, "full_scale").astype(np.float64)
        offset = finite(as_complex(bias, "bias", np.complex128), "bias")
        for name, values in (("full_scale", scale), ("bias", offset)):
            if values.ndim > 1 or values.size == 0:
                raise InputError(
                    f"{name} must be a scalar or one value an antenna, got shape {values.shape}"
                )
            if _is_list(given) and values.ndim and len(values) != len(given):
                raise InputError(f"bits has {len(given)} values but {name} has {len(values)}")
        if _is_list(given):
            scale = np.full(len(given), scale)
        if not np.all((scale > 0) & (np.isfinite(scale) | np.isinf(_half_levels(bits)))):
            raise InputError("full_scale must be positive and finite")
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
    def half_levels(self) -> np.ndarray:
        """L, for all antennas or for each; infinite for a converter that does not quantize."""
        return _half_levels(self.bits)

    @property
    def step(self) -> np.ndarray:
        """Distance between levels; zero for a converter that does not quantize."""
        return np.where(np.isinf(self.full_scale), 0, self.full_scale) / self.half_levels

    def per_part(self, antennas: int) -> tuple[np.ndarray, np.ndarray]:
        """Bias and step of each of the 2 * antennas real converters, parts interleaved."""
        return parts(np.full(antennas, self.bias)), np.full(antennas, self.step).repeat(2)

    def quantizer_form(self, antennas: int) -> QuantizerForm | None:
        """None if the conversion is overridden, of mixed resolution, or for other antennas."""
        if isinstance(self.bits, tuple):
            return None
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
        if isinstance(self.bits, tuple):
            for columns, adc in self._groups:
                out[..., columns] = adc(y[..., columns])
        elif y.size:
            values, top = parts(y.reshape(-1)), 2 ** (self.bits - 1) - 0.5
            head = -out.ctypes.data % 64 // values.itemsize
            settings = self._settings(values.dtype, head)
            if not _kernels.common.quantize(values, settings, head, top, parts(out.reshape(-1))):
                raise not_finite_error("y")
        return out

    @cached_property
    def _groups(self) -> "list[tuple[np.ndarray, ADC]]":
        """The antennas of each resolution in a mixed array, and a converter for them alone."""
        assert isinstance(self.bits, tuple)
        bias, groups = np.full(len(self.bits), self.bias), []
        for bits in set(self.bits):
            columns = np.flatnonzero([each == bits for each in self.bits])
            groups.append((columns, ADC(bits, self.full_scale[columns], bias[columns])))
        return groups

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

    def to_saved(self) -> Fields:
        if isinstance(self.bits, tuple):
            return {"bits": _MIXED, "antenna_bits": self.bits}
        return {"antenna_bits": None}

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        adc = cls(fields["antenna_bits"] or fields["bits"], fields["full_scale"], fields["bias"])
        if adc.antennas is not None:
            sizes.agree(ANTENNAS, adc.antennas, "the converter")
        return adc


def _half_levels(bits: Bits) -> np.ndarray:
    if isinstance(bits, tuple):
        return np.array([_half_levels(each) for each in bits])
    return np.array(np.inf if bits is None else 2.0 ** (bits - 1))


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
