"""From a recording to symbols."""

from .detection import detect
from .result import Detected

__all__ = ["Detected", "detect"]
