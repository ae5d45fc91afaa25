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


def energies(const double[:, ::1] rows, const double[::1] mean, const double[::1] weight,
             double[::1] out):
    """(rows - mean)**2 @ weight."""
    cdef double lanes[16]
    cdef Py_ssize_t t, block, i, whole = rows.shape[1] // 16
    with nogil:
        for t in range(rows.shape[0]):
            for i in range(16):
                lanes[i] = 0
            for block in range(whole):
                for i in range(16):
                    lanes[i] += (rows[t, 16 * block + i] - mean[16 * block + i]) ** 2 * weight[16 * block + i]
            out[t] = 0
            for i in range(16 * whole, rows.shape[1]):
                out[t] += (rows[t, i] - mean[i]) ** 2 * weight[i]
            for i in range(16):
                out[t] += lanes[i]


def sigmoid(floating[:, ::1] values, const floating[::1] bias):
    """values = 1 / (1 + exp(-(values + bias))), in place."""
    cdef Py_ssize_t i, j
    cdef floating x
    with nogil:
        for i in range(values.shape[0]):
            for j in range(values.shape[1]):
                x = -(values[i, j] + bias[j])
                values[i, j] = <floating>1 / (<floating>1 + fast_exp(<floating>80 if x > 80 else x))
