"""Kernels of positioning. meson.build compiles this file once for each instruction set."""

include "elementary.pxi"
include "gp_kernel.pxi"
include "gp_likelihood.pxi"
include "neighbours.pxi"
include "map_posterior.pxi"
include "triangular.pxi"
