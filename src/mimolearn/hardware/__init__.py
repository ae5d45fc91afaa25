"""Amplifiers and converters."""

from .amplifiers import Polynomial, Rapp, Saleh
from .converter import ADC
from .front_end import FrontEnd

__all__ = ["ADC", "FrontEnd", "Polynomial", "Rapp", "Saleh"]
