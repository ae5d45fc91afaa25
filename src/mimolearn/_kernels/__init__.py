"""Picks the compiled build for this processor.

Call kernels as ``_kernels.FAMILY.name(...)``. They check nothing: the caller owes them matching
shapes and contiguous, native-order arrays. Complex arrays are passed as real ones with the two
parts interleaved.
"""

import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

from .cpu import runnable_builds

FAMILIES = ("common", "narrowband", "ofdm", "positioning")
RUNNABLE = runnable_builds()
BUILD = os.environ.get("MIMOLEARN_KERNELS", "").strip().lower() or RUNNABLE[-1]
if BUILD not in RUNNABLE:
    raise ImportError(
        f"MIMOLEARN_KERNELS is {BUILD!r}, but only {', '.join(RUNNABLE)} can run here"
    )


def load(family: str, build: str = BUILD) -> ModuleType:
    """Import one build of a family of kernels."""
    return importlib.import_module(f"{__name__}.{family}_{build}")


if TYPE_CHECKING:
    from . import common as common
    from . import narrowband as narrowband
    from . import ofdm as ofdm
    from . import positioning as positioning
else:

    def __getattr__(family: str) -> ModuleType:
        if family not in FAMILIES:
            raise AttributeError(f"module {__name__!r} has no attribute {family!r}")
        module = globals()[family] = load(family)
        return module
