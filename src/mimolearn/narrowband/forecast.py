"""The SER that LMMSE would have on a channel draw, by which a sweep chooses its draws."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .uplink import Uplink


@dataclass(frozen=True)
class Forecast:
    """For data from symbol time `start` to `stop`."""

    uplink: "Uplink"
    start: int
    stop: int
