# The biased, clipped mid-rise converter.

cdef extern from *:
    """
    #ifdef __GNUC__
    #define PREFETCH(address) __builtin_prefetch(address)
    #else
    #define PREFETCH(address)
    #endif
    """
    void PREFETCH(const void* address) nogil

cdef enum:
    RUN = 64  # values converted between prefetches; `settings` runs on for this many
    AHEAD = 512

from libc.math cimport fma, fmaf


cdef inline floating quotient(floating value, floating step, floating per_step) noexcept nogil:
    """value / step, rounded as a division is, so that a threshold falls in the cell above it."""
    if not HAS_FMA:
        return value / step
    cdef floating guess = value * per_step  # one Newton step on its exact remainder mends it
    if floating is float:
        return fmaf(fmaf(-guess, step, value), per_step, guess)
    else:
        return fma(fma(-guess, step, value), per_step, guess)


cdef inline uint64_t quantize_run(const floating* x, const floating* bias, const floating* step,
                                  const floating* per_step, floating top, floating* out,
                                  Py_ssize_t count) noexcept nogil:
    """Returns zero if all of x was finite."""
    cdef floating value, limit
    cdef uint32_t narrow_faults = 0
    cdef uint64_t wide_faults = 0
    cdef Py_ssize_t i
    for i in range(count):
        value, limit = x[i], top * step[i]
        if floating is float:
            narrow_faults |= bits_of_float(value - value)
        else:
            wide_faults |= bits_of_double(value - value)
        value = clamp(value + bias[i], -limit, limit)
        out[i] = step[i] * cell_middle(quotient(value, step[i], per_step[i]))
    return <uint32_t>(narrow_faults << 1) | wide_faults << 1


def quantize(const floating[::1] x, const floating[:, ::1] settings, Py_ssize_t head, double top,
             floating[::1] out):
    """Returns whether all of x was finite.

    The rows of `settings` are each value's bias, step and 1 / step, for one row of x and RUN
    values of the next, so that the loop can ignore where rows end. A first run of `head` values
    leaves the others on whole cache lines.
    """
    cdef Py_ssize_t first = 0, place = 0, size = head, period = settings.shape[1] - RUN, i
    cdef uint64_t faults = 0
    with nogil:
        while first < x.shape[0]:
            size = min(size, x.shape[0] - first)
            if first + AHEAD + RUN <= x.shape[0]:  # the processor's own prefetching falls behind
                for i in range(0, RUN, 8):
                    PREFETCH(&x[first + AHEAD + i])
                    PREFETCH(&out[first + AHEAD + i])
            faults |= quantize_run(&x[first], &settings[0, place], &settings[1, place],
                                   &settings[2, place], <floating>top, &out[first], size)
            first, place, size = first + size, place + size, RUN
            if place >= period:
                place %= period
    return not faults
