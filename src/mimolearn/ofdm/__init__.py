"""Multi-user OFDM: the frame's grid, and receivers that take its time samples."""

from typing import Any

from .. import catalogue
from .grid import Grid
from .link import Slot, Truth
from .nr import nr_grid
from .receivers.base import Reception
from .receivers.hardware_aware import HardwareAwareReceiver
from .receivers.informed import InformedEP
from .receivers.lmmse import LMMSE
from .uplink import Uplink

__all__ = [
    "LMMSE",
    "Grid",
    "HardwareAwareReceiver",
    "InformedEP",
    "Reception",
    "Slot",
    "Truth",
    "Uplink",
    "nr_grid",
]


def __getattr__(name: str) -> Any:
    """The catalogue alone puts a receiver here; an import above only tells type checkers."""
    for part in catalogue.OFDM_RECEIVERS:
        if part.class_name == name:
            return part.cls
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
