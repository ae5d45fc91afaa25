"""Turning arguments into what the kernels need, with errors that name the argument."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _kernels
from .errors import InputError

Doubles = NDArray[np.float64]
RandomSource = int | np.integer | np.random.SeedSequence | np.random.Generator | None

_SINGLE = "fF"
_PART_TYPE: dict[str, np.dtype] = {"F": np.dtype(np.float32), "D": np.dtype(np.float64)}


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """Any array of numbers, not yet copied or converted."""
    if hasattr(values, "resolve_conj"):  # a torch tensor, which may track gradients or be lazy
        values = values.detach().resolve_conj().resolve_neg()  # type: ignore[union-attr]
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array of numbers") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, not {array.dtype.name} values")
    return array


def as_contiguous(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    array = np.asarray(array, dtype=dtype, order="C")
    return array if array.flags.aligned else array.copy()


def as_complex(values: ArrayLike, name: str, dtype: DTypeLike | None = None) -> np.ndarray:
    """A contiguous complex array: single precision if `values` is, unless `dtype` says."""
    array = as_numbers(values, name)
    if dtype is None:
        dtype = np.complex64 if array.dtype.char in _SINGLE else np.complex128
    return as_contiguous(array, dtype)


def as_real(values: ArrayLike, name: str) -> np.ndarray:
    """A contiguous real array, in single precision if `values` is."""
    array = as_numbers(values, name)
    if array.dtype.kind == "c":
        raise InputError(f"{name} must be real")
    return as_contiguous(array, np.float32 if array.dtype.char in _SINGLE else np.float64)


def parts(array: np.ndarray) -> np.ndarray:
    """A contiguous complex array seen as real, with the two parts interleaved on the last axis."""
    return array.view(_PART_TYPE[array.dtype.char])


def joined(array: np.ndarray) -> np.ndarray:
    """The inverse of `parts`."""
    return array.view(np.complex64 if array.dtype.char == "f" else np.complex128)


def not_finite_error(name: str) -> InputError:
    return InputError(f"{name} holds NaN or infinity")


def finite(array: np.ndarray, name: str) -> np.ndarray:
    """Pass on a contiguous floating-point array that holds no NaN or infinity."""
    flat = array.reshape(-1)
    if not _kernels.common.all_finite(parts(flat) if array.dtype.kind == "c" else flat):
        raise not_finite_error(name)
    return array


def shaped(values: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    if values.shape != shape:
        raise InputError(f"{name} must have shape {shape}, got {values.shape}")
    return finite(values, name)


def matrix_shaped(
    array: np.ndarray, name: str, axes: str, columns: int | None = None
) -> np.ndarray:
    """Pass on a 2-D array. `axes` names its axes for the error, as in "time, antennas"."""
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(f"{name} must have shape ({axes}), got {array.shape}")
    if columns is not None and array.shape[1] != columns:
        raise InputError(
            f"{name} must have shape ({axes}) with {columns} columns, got {array.shape}"
        )
    return array


def complex_matrix(
    values: ArrayLike,
    name: str,
    axes: str,
    columns: int | None = None,
    dtype: DTypeLike | None = np.complex128,
) -> np.ndarray:
    """A finite, contiguous, complex 2-D array."""
    return finite(matrix_shaped(as_complex(values, name, dtype), name, axes, columns), name)


def as_doubles(values: ArrayLike, name: str, ndim: int) -> Doubles:
    """A finite, contiguous array of doubles with `ndim` axes."""
    array = as_real(values, name).astype(np.float64, copy=False)
    if array.ndim != ndim:
        raise InputError(f"{name} must be {ndim}-D, got shape {array.shape}")
    return finite(array, name)


def as_rows(values: ArrayLike, name: str, columns: int | None = None) -> Doubles:
    """A finite, contiguous matrix of doubles."""
    return matrix_shaped(as_doubles(values, name, ndim=2), name, "rows, columns", columns)


def output_dtype(*inputs: ArrayLike) -> type[np.floating]:
    """float32 if every input is, otherwise float64."""
    single = all(np.asarray(values).dtype.type is np.float32 for values in inputs)
    return np.float32 if single else np.float64


def frozen(array: ArrayLike) -> np.ndarray:
    """A read-only copy, which an immutable object can hand out."""
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """An array that starts on a cache line. Wide vectors are far slower on one that does not."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, np.uint8)
    skip = -spare.ctypes.data % 64
    return spare[skip : skip + size].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    copy = aligned_zeros(array.shape, dtype)
    copy[...] = array
    return copy


def whole_number(value: Any, name: str, least: int = 1, most: int | None = None) -> int:
    """An integer in a range. A float such as 1e6 counts as one."""
    if not isinstance(value, bool) and isinstance(value, Real):
        number: Any = value
        whole = isinstance(value, Integral) or float(value).is_integer()
        if whole and number >= least and (most is None or number <= most):
            return int(number)
    allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
    raise InputError(f"{name} must be an integer {allowed}, got {value!r}")


def real_number(
    value: Any, name: str, *, least: float = -math.inf, most: float = math.inf
) -> float:
    """A finite number in a closed range."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value!r}")
    if float(value) < least:
        raise InputError(f"{name} must be at least {least:g}, got {value}")
    if float(value) > most:
        raise InputError(f"{name} must be at most {most:g}, got {value}")
    return float(value)


def carrier_frequency(value: Any) -> float:
    """In MHz or GHz it would pass for a channel that holds still at any speed."""
    if positive_number(value, "carrier_hz") < 1e6:
        raise InputError(f"carrier_hz is in Hz, such as 3.5e9, and at least 1e6, got {value}")
    return float(value)


def refuse_class(part: Any, name: str) -> None:
    """A class is callable too, and would take the samples for its settings."""
    if isinstance(part, type):
        raise InputError(f"{name} must be an instance, such as {part.__name__}(...), not the class")


def positive_number(value: Any, name: str, *, most: float = math.inf) -> float:
    if real_number(value, name, most=most) <= 0:
        raise InputError(f"{name} must be positive, got {value}")
    return float(value)
