"""Kernels of the narrowband link."""

include "common/inline/elementary.pxi"
include "common/inline/rounding.pxi"
include "common/inline/streams.pxi"
include "common/inline/doppler.pxi"
include "narrowband/link.pxi"
include "narrowband/banks.pxi"
include "narrowband/oscillators.pxi"
