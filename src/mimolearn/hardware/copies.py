"""Fresh copies of a user's amplifier, whose noise comes from a given seed."""

import copy
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

import numpy as np

from ..capabilities import seeded

_SOURCES = (np.random.Generator, np.random.RandomState)


def reseeded_copy(part: Any, seed: list[int]) -> Any:
    """A deep copy in which each NumPy generator that the part holds starts from `seed`."""
    rng = np.random.default_rng(seed)
    if isinstance(part, FunctionType):
        return _with_own_generators(part, rng)
    copies: dict[int, Any] = {}
    made = copy.deepcopy(part, copies)
    for each in copies.values():
        if isinstance(each, _SOURCES):
            _reseed(each, rng)
    return seeded(made, rng)


def _reseed(source: Any, rng: np.random.Generator) -> Any:
    seed = rng.integers(2**32, size=4)
    if isinstance(source, np.random.RandomState):
        source.seed(seed)
    else:
        source.bit_generator.state = type(source.bit_generator)(seed).state
    return source


def _with_own_generators(function: FunctionType, rng: np.random.Generator) -> FunctionType:
    """`deepcopy` shares a function, and with it the generators that the function names."""

    def own(value: Any) -> Any:
        return _reseed(copy.deepcopy(value), rng) if isinstance(value, _SOURCES) else value

    def own_cell(cell: CellType) -> CellType:
        with suppress(ValueError):  # an empty cell
            if isinstance(cell.cell_contents, _SOURCES):
                return CellType(own(cell.cell_contents))
        return cell

    scope = function.__globals__
    named = [name for name in function.__code__.co_names if isinstance(scope.get(name), _SOURCES)]
    made = FunctionType(
        function.__code__,
        scope | {name: own(scope[name]) for name in named} if named else scope,
        function.__name__,
        tuple(map(own, function.__defaults__ or ())),
        tuple(map(own_cell, function.__closure__ or ())),
    )
    made.__kwdefaults__ = {name: own(v) for name, v in (function.__kwdefaults__ or {}).items()}
    return made
