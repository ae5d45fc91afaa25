"""Monte Carlo error rates of receivers on a simulated uplink."""

from .intervals import error_interval
from .link import Frame, Link, Truth, Uplink
from .results import ErrorRate, Result, Row
from .sweep import simulate
from .trial import Entry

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
