# The biased, clipped mid-rise converter.


cdef inline floating mid_rise(floating steps, floating top) noexcept nogil:
    """The middle of the unit cell that holds `steps`, limited to [-top, top]."""
    steps = clamp(steps, -top, top)
    cdef floating nearest = nearest_integer(steps)
    return nearest + (<floating>-0.5 if nearest > steps else <floating>0.5)


def quantize(const floating[:, ::1] x, const floating[::1] bias, const floating[::1] step,
             double top, floating[:, ::1] out):
    """Returns whether all of x was finite."""
    cdef Py_ssize_t i, j
    cdef uint32_t faults = 0
    with nogil:
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                faults |= not_finite(x[i, j])
                # A true division puts an input that lies on a threshold in the cell above it.
                out[i, j] = step[j] * mid_rise((x[i, j] + bias[j]) / step[j], <floating>top)
    return not faults >> 31
