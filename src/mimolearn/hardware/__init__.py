"""Amplifiers and converters."""

from .amplifiers import Polynomial, Rapp, Saleh
from .converter import ADC
from .front_end import FrontEnd
from .memory_polynomial import MemoryPolynomial

__all__ = ["ADC", "FrontEnd", "MemoryPolynomial", "Polynomial", "Rapp", "Saleh"]
