"""Argument checks shared by the positioning modules."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError

Doubles = NDArray[np.float64]
Seed = int | np.random.Generator | None


def as_finite(values: ArrayLike, name: str, ndim: int) -> Doubles:
    """Return `values` as the contiguous, native doubles that the kernels take."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, got {array.dtype}")
    if array.ndim != ndim:
        raise InputError(f"{name} must be {ndim}-D, got shape {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity")
    return np.ascontiguousarray(array, dtype=np.float64)


def as_rows(values: ArrayLike, name: str, columns: int | None = None) -> Doubles:
    rows = as_finite(values, name, ndim=2)
    if rows.shape[1] == 0:
        raise InputError(f"{name} has no columns")
    if columns is not None and rows.shape[1] != columns:
        raise InputError(f"{name} must have {columns} columns, got {rows.shape[1]}")
    return rows


def output_dtype(*inputs: ArrayLike) -> type[np.floating]:
    """float32 if every input is, otherwise float64."""
    single = all(np.asarray(values).dtype.type is np.float32 for values in inputs)
    return np.float32 if single else np.float64


def check_count(value: Any, name: str, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, got {value!r}")


def check_variance(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be finite and not negative, got {value!r}")
