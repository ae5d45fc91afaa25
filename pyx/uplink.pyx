"""Kernels of the uplink. meson.build compiles this file once for each instruction set."""

cdef enum:
    CHUNK = 256  # values that a multi-pass loop keeps on the stack

include "elementary.pxi"
include "elementwise.pxi"
include "converter.pxi"
include "streams.pxi"
include "amplifiers.pxi"
include "doppler.pxi"
include "decisions.pxi"
include "recursion.pxi"
include "points.pxi"
include "cells.pxi"
include "propagation.pxi"
include "link.pxi"
