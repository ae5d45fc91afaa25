"""The Monte Carlo engine. It knows no waveform: an uplink gives it experiments to repeat."""

from .entry import Entry
from .intervals import error_interval
from .results import ErrorRate, Result, Row
from .sweep import simulate

__all__ = ["Entry", "ErrorRate", "Result", "Row", "error_interval", "simulate"]
