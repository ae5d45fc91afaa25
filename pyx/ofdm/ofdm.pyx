"""Kernels of the OFDM receivers."""

include "common/inline/elementary.pxi"
include "ofdm/symbols.pxi"
include "ofdm/equalizer.pxi"
include "ofdm/amplifier.pxi"
