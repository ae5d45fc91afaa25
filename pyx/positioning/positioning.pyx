"""Kernels of positioning."""

include "common/inline/elementary.pxi"
include "positioning/gp_kernel.pxi"
include "positioning/gp_likelihood.pxi"
include "positioning/neighbours.pxi"
include "positioning/map_posterior.pxi"
include "positioning/triangular.pxi"
