"""The figures of both papers, one module each, written on the public API alone.

A module has ``compute(*, quick=False, seed=1, jobs=1)``, which returns a pandas table with
intervals, and ``plot(table)``, which returns a matplotlib figure.
"""

import importlib
from types import ModuleType

from ..errors import InputError

FIGURES = ("elm-3", "elm-4", "elm-5", "elm-regimes", "recgp-1", "recgp-2", "recgp-3")


def figure_module(name: str) -> ModuleType:
    """The module that makes one of `FIGURES`."""
    if name not in FIGURES:
        raise InputError(f"there is no figure {name!r}; choose from {', '.join(FIGURES)}")
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
