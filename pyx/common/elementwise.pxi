# Passes over a flat array that NumPy would make with a temporary or a scalar libm call.


cdef inline uint32_t not_finite(floating value) noexcept nogil:
    """A word whose top bit is set for NaN and infinity. Words combine by OR, which vectorises."""
    if floating is float:
        return (bits_of_float(value) & <uint32_t>0x7F800000) + <uint32_t>0x00800000
    else:
        return (<uint32_t>(bits_of_double(value) >> 32) & <uint32_t>0x7FF00000) + <uint32_t>0x00100000


cdef inline bint is_finite(const floating* values, Py_ssize_t count) noexcept nogil:
    cdef uint32_t narrow_faults = 0
    cdef uint64_t wide_faults = 0
    cdef Py_ssize_t i
    for i in range(count):
        if floating is float:
            narrow_faults |= bits_of_float(values[i] - values[i])
        else:
            wide_faults |= bits_of_double(values[i] - values[i])
    return not (narrow_faults or wide_faults)


def all_finite(const floating[::1] values):
    cdef bint finite = True
    with nogil:
        if values.shape[0]:
            finite = is_finite(&values[0], values.shape[0])
    return finite


def sigmoid(floating[:, ::1] values, const floating[::1] bias):
    """values = 1 / (1 + exp(-(values + bias))), in place."""
    cdef Py_ssize_t i, j
    cdef floating x
    with nogil:
        for i in range(values.shape[0]):
            for j in range(values.shape[1]):
                x = -(values[i, j] + bias[j])
                values[i, j] = <floating>1 / (<floating>1 + fast_exp(<floating>80 if x > 80 else x))
