"""Kernels of the OFDM receivers."""

from libc.math cimport fabsf
from libc.string cimport memset

include "common/inline/elementary.pxi"
include "ofdm/symbols.pxi"
include "ofdm/equalizer.pxi"
include "ofdm/amplifier.pxi"
