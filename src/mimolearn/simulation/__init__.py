"""Monte Carlo error rates of receivers on a simulated uplink."""

from ..narrowband.trial import Entry
from ..narrowband.uplink import Frame, Link, Truth, Uplink
from .intervals import error_interval
from .results import ErrorRate, Result, Row
from .sweep import simulate

__all__ = [
    "Entry",
    "ErrorRate",
    "Frame",
    "Link",
    "Result",
    "Row",
    "Truth",
    "Uplink",
    "error_interval",
    "simulate",
]
