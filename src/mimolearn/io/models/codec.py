"""Objects to and from JSON and arrays, by a schema that also validates them.

A field's type is one of these, with "?" before it if it may be None:

    int, float, bool, str      "int N" also binds the size N
    setting, seed              a plain value that the class checks itself; a source of randomness
    f8 N 2K+1                  an array's dtype and shape; "f8! ..." may hold NaN and infinity
    labels N, names N          an array of any plain dtype; column names
    Kind, KindA|KindB          another record
    list TYPE, dict TYPE

A size in capitals must agree throughout a model, and one in lower case within its record.
"""

import copy
import importlib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ...errors import InputError

Fields = dict[str, Any]

_SCALARS = {"int": (int,), "float": (int, float), "bool": (bool,), "str": (str,)}
_SETTINGS = (int, float, bool, str)
_DTYPES = ("b1", "i4", "i8", "f4", "f8", "c16")
_SIZE = re.compile(r"(\d*)([A-Za-z]*)(?:\+(\d+))?")


@dataclass(frozen=True)
class Kind:
    """How one class is stored.

    `pack` supplies fields that are not plain attributes. `unpack` gets the bare object's fields
    and the sizes seen so far, and may check them, change them or return the finished object.
    """

    path: str  # of the class, under mimolearn
    fields: Mapping[str, str]
    pack: Callable[[Any], Fields] | None = None
    unpack: Callable[[type, Fields, dict[str, int]], Any] | None = None

    def holds(self, value: Any) -> bool:
        return f"{type(value).__module__}.{type(value).__name__}" == f"mimolearn.{self.path}"

    def cls(self) -> type:
        module, name = self.path.rsplit(".", 1)
        return getattr(importlib.import_module(f"mimolearn.{module}"), name)


def assembled(cls: Any, fields: Fields) -> Any:
    """An object with these attributes, without the work that its constructor would do."""
    if issubclass(cls, tuple):
        return cls(**fields)
    made = cls.__new__(cls)
    vars(made).update(fields)
    return made


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise InputError(fault)


class Writer:
    """Collects a model's arrays while it turns the rest into JSON values."""

    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self.kinds = kinds
        self.arrays: dict[str, np.ndarray] = {}

    def record(self, value: Any, where: str) -> Fields:
        kind = self.kinds[type(value).__name__]
        own = kind.pack(value) if kind.pack else {}
        tree: Fields = {"kind": type(value).__name__}
        for name, spec in kind.fields.items():
            field = own[name] if name in own else getattr(value, name, None)
            tree[name] = self.value(field, spec, f"{where}/{name}")
        return tree

    def value(self, value: Any, spec: str, where: str) -> Any:
        head, _, rest = spec.lstrip("?").partition(" ")
        if value is None:
            return None
        if head == "list":
            return [self.value(each, rest, f"{where}/{n}") for n, each in enumerate(value)]
        if head == "dict":
            return {
                key: self.value(value[key], rest, f"{where}/{n}") for n, key in enumerate(value)
            }
        if head == "names":
            return [str(name) for name in value]
        if head == "seed" and not isinstance(value, Integral):
            source = copy.deepcopy(value)  # only a later fit draws on it, so a seed will do
            if isinstance(source, np.random.RandomState):
                return int(source.randint(2**31))
            return int(np.random.default_rng(source).integers(2**31))
        if head == "labels" or head.rstrip("!") in _DTYPES:
            self.arrays[f"{where}.npy"] = np.asarray(
                value, None if head == "labels" else head.rstrip("!")
            )
            return f"{where}.npy"
        if head[0].isupper():
            return self.record(value, where)
        value = value.item() if isinstance(value, np.generic | np.ndarray) else value
        return bool(value) if head == "bool" else value


class Reader:
    """Rebuilds a model. Only the schema's classes are made, and only its fields are set."""

    def __init__(self, kinds: Mapping[str, Kind], array: Callable[[str], np.ndarray]) -> None:
        self.kinds, self.array = kinds, array
        self.sizes: dict[str, int] = {}

    def value(self, stored: Any, spec: str, where: str, own_sizes: dict[str, int]) -> Any:
        if stored is None:
            require(spec.startswith("?"), f"{where} is missing")
            return None
        head, _, rest = spec.lstrip("?").partition(" ")
        if head == "list":
            require(isinstance(stored, list), f"{where} must be a list")
            return [self.value(each, rest, where, own_sizes) for each in stored]
        if head == "dict":
            require(isinstance(stored, dict), f"{where} must be a table")
            return {key: self.value(each, rest, where, own_sizes) for key, each in stored.items()}
        if head == "names":
            names = self.value(stored, "list str", where, own_sizes)
            self._bind(rest, len(names), where, own_sizes)
            return np.array(names, dtype=object)
        if head == "labels" or head.rstrip("!") in _DTYPES:
            return self._array(stored, head, rest.split(), where, own_sizes)
        if head[0].isupper():
            return self._record(stored, head.split("|"), where)
        allowed = _SCALARS.get(head, _SETTINGS)
        finite = not isinstance(stored, float) or math.isfinite(stored)
        require(
            type(stored) in allowed and finite, f"{where} is {stored!r}, which is no valid {head}"
        )
        if rest:
            self._bind(rest, stored, where, own_sizes)
        return stored

    def _record(self, stored: Any, names: list[str], where: str) -> Any:
        found = stored.get("kind") if isinstance(stored, dict) else None
        require(found in names, f"{where} is of an unexpected kind, {found!r}")
        kind, own_sizes = self.kinds[str(found)], dict[str, int]()
        fields = {
            name: self.value(stored.get(name), spec, f"{where}/{name}", own_sizes)
            for name, spec in kind.fields.items()
        }
        if kind.unpack is None:
            return assembled(kind.cls(), fields)
        return kind.unpack(kind.cls(), fields, self.sizes | own_sizes)

    def _array(
        self, entry: Any, head: str, shape: list[str], where: str, own_sizes: dict[str, int]
    ) -> np.ndarray:
        require(isinstance(entry, str), f"{where} must name an array")
        array = self.array(entry)
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        wanted = (
            array.dtype.kind not in "OV" if head == "labels" else array.dtype == head.rstrip("!")
        )
        require(wanted, f"{where} holds {array.dtype} values")
        if shape != ["*"]:
            require(array.ndim == len(shape), f"{where} has shape {array.shape}")
            for size, length in zip(shape, array.shape, strict=True):
                self._bind(size, length, where, own_sizes)
        if head in _DTYPES:
            require(np.isfinite(array).all(), f"{where} holds NaN or infinity")
        return array

    def _bind(self, size: str, length: int, where: str, own_sizes: dict[str, int]) -> None:
        factor, symbol, extra = _SIZE.fullmatch(size).groups()  # type: ignore[union-attr]
        sizes = self.sizes if symbol.isupper() else own_sizes
        factor, extra = int(factor or 1), int(extra or 0)
        count = sizes.setdefault(symbol, (length - extra) // factor) if symbol else 1
        fits = factor * count + extra == length and count >= symbol.isupper()
        require(fits, f"a size of {where}, {length}, does not fit the rest of the model")
