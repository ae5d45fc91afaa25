"""Kernels of the OFDM link and receivers."""

from libc.math cimport fabsf
from libc.stdlib cimport calloc, free

include "common/inline/elementary.pxi"
include "common/inline/vectors.pxi"
include "common/inline/systems.pxi"
include "ofdm/rows.pxi"
include "ofdm/symbols.pxi"
include "ofdm/equalizer.pxi"
include "ofdm/amplifier.pxi"
include "ofdm/bent_points.pxi"
