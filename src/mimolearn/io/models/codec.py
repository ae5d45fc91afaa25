"""Objects to and from JSON and arrays, following the declarations of `mimolearn.state`.

`where` is a value's path in the model, such as "model/adc/bias". It names errors and arrays.
"""

import copy
import sys
from collections.abc import Callable, Container
from numbers import Integral
from typing import Any

import numpy as np

from ...errors import InputError
from ...state import (
    Array,
    Choice,
    DictOf,
    ListOf,
    Maybe,
    Number,
    OneOf,
    Seed,
    Setting,
    Size,
    Sizes,
    assembled,
    require,
)

# The types that JSON may give for each plain declaration.
_PLAIN: dict[Any, tuple[type, ...]] = {
    bool: (bool,),
    int: (int,),
    float: (int, float),
    str: (str,),
    Setting: (bool, int, float, str),
    Seed: (bool, int, float, str),
}


def encode(value: Any, declared: Any, where: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON can hold it. Its arrays go into `arrays`, and leave their names behind."""
    if value is None:
        return None
    match declared:
        case Maybe(inner):
            return encode(value, inner, where, arrays)
        case ListOf(item):
            return [encode(each, item, f"{where}/{n}", arrays) for n, each in enumerate(value)]
        case DictOf(item):
            return dict(
                zip(value, encode(value.values(), ListOf(item), where, arrays), strict=True)
            )
        case Array():
            arrays[f"{where}.npy"] = np.asarray(value, declared.dtype)
            return f"{where}.npy"
        case OneOf():
            kinds = {cls: kind for kind, cls in declared.classes.items()}
            require(type(value) in kinds, _foreign(value, where))
            return {"kind": kinds[type(value)], **encode(value, type(value), where, arrays)}
    if hasattr(declared, "saved_fields"):
        require(type(value) is declared, _foreign(value, where))
        own = value.to_saved() if hasattr(value, "to_saved") else {}
        return {
            name: encode(
                own[name] if name in own else getattr(value, name), field, f"{where}/{name}", arrays
            )
            for name, field in declared.saved_fields.items()
        }
    if declared is Seed and not isinstance(value, Integral):
        source = copy.deepcopy(value)  # only a later fit draws on it, so a seed will do
        if isinstance(source, np.random.RandomState):
            return int(source.randint(2**31))
        return int(np.random.default_rng(source).integers(2**31))
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    return bool(value) if declared is bool else value


def _foreign(value: Any, where: str) -> str:
    return f"only mimolearn's own classes can be saved, and {where} is a {type(value).__name__}"


def decode(
    stored: Any, declared: Any, where: str, arrays: Callable[[str], np.ndarray], sizes: Sizes
) -> Any:
    """The inverse of `encode`, checked. It makes only declared classes and fields."""
    if stored is None:
        require(isinstance(declared, Maybe), f"{where} is missing")
        return None
    match declared:
        case Maybe(inner):
            return decode(stored, inner, where, arrays, sizes)
        case ListOf(item):
            require(isinstance(stored, list), f"{where} must be a list")
            return [decode(each, item, where, arrays, sizes) for each in stored]
        case DictOf(item):
            require(isinstance(stored, dict), f"{where} must be a table")
            return {key: decode(each, item, where, arrays, sizes) for key, each in stored.items()}
        case Array():
            require(isinstance(stored, str), f"{where} must name an array")
            return _checked_array(arrays(stored), declared, where, sizes)
        case OneOf():
            cls = declared.classes[kind_of(stored, declared.classes, where)]
            return decode(stored, cls, where, arrays, sizes)
        case Size():
            sizes.agree(declared, _plain(stored, int, where), where)
        case Number(kind, least=least, above=above, most=most):
            inside = least <= _plain(stored, kind, where) <= most and stored > above
            require(inside, f"{where} is {stored}, which is out of range")
            return kind(stored)
        case Choice():
            require(stored in declared.options, f"{where} is {stored!r}, which is unknown")
        case _ if declared in _PLAIN:
            _plain(stored, declared, where)
            return float(stored) if declared is float else stored
        case _:
            return _object(stored, declared, where, arrays, Sizes(sizes))
    return stored


def kind_of(stored: Any, known: Container[str], where: str) -> str:
    """The name under which `stored` says what class it has."""
    kind = stored.get("kind") if isinstance(stored, dict) else None
    if not isinstance(kind, str) or kind not in known:
        raise InputError(f"{where} is of an unexpected kind, {kind!r}")
    return kind


def _object(
    stored: Any, cls: Any, where: str, arrays: Callable[[str], np.ndarray], sizes: Sizes
) -> Any:
    require(isinstance(stored, dict), f"{where} must be a table")
    fields = {
        name: decode(stored.get(name), field, f"{where}/{name}", arrays, sizes)
        for name, field in cls.saved_fields.items()
    }
    return cls.from_saved(fields, sizes) if hasattr(cls, "from_saved") else assembled(cls, fields)


def _plain(stored: Any, kind: type, where: str) -> Any:
    valid = type(stored) in _PLAIN[kind]
    if valid and (kind is float or isinstance(stored, float)):
        valid = abs(stored) <= sys.float_info.max  # not NaN, infinity or an overflowing integer
    require(valid, f"{where} is {stored!r}, which is no valid {kind.__name__.lower()}")
    return stored


def _checked_array(array: np.ndarray, declared: Array, where: str, sizes: Sizes) -> np.ndarray:
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    right = array.dtype.kind in "biufU" if declared.dtype is None else array.dtype == declared.dtype
    require(right, f"{where} holds {array.dtype} values")
    if declared.shape != (...,):
        require(array.ndim == len(declared.shape), f"{where} has shape {array.shape}")
        for size, length in zip(declared.shape, array.shape, strict=True):
            if isinstance(size, Size):
                sizes.agree(size, length, where)
            else:
                require(size == length, f"{where} has shape {array.shape}")
    if array.dtype.kind in "fc":
        values, finite = array, np.isfinite(array)
        if not finite.all():
            require(not declared.finite, f"{where} holds NaN or infinity")
            values = array[finite]
        low, high = float(values.real.min(initial=np.inf)), float(np.abs(values).max(initial=0))
        inside = low >= declared.least and low > declared.above and high <= declared.most
        require(inside, f"{where} holds a value that is out of range")
    return array
