"""Kernels of the uplink. meson.build compiles this file once for each instruction set."""

include "elementary.pxi"
