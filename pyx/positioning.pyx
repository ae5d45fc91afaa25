"""Kernels of positioning. meson.build compiles this file once for each instruction set."""

include "elementary.pxi"
