# Complex gains, one for each stream and channel use, applied to the systems of propagation.pxi.


def apply_gains(const double[:, ::1] gains, double sign, floating[:, ::1] matrix,
                floating[:, ::1] vector):
    """matrix = R' matrix R and vector = R' vector, in place.

    R is the real form of the diagonal matrix of the gains, or of their conjugates if `sign` is -1.
    """
    cdef Py_ssize_t streams = vector.shape[0] // 2, uses = vector.shape[1], i, j, t, top, bottom
    cdef double a, b, c, d, p, q, r, s, ci, si, cj, sj
    with nogil:
        for i in range(streams):
            for t in range(uses):
                ci, si, a, b = gains[2 * i, t], sign * gains[2 * i + 1, t], vector[2 * i, t], vector[2 * i + 1, t]
                vector[2 * i, t], vector[2 * i + 1, t] = <floating>(ci * a + si * b), <floating>(ci * b - si * a)
            for j in range(i):
                top, bottom = i * (2 * i + 1) + 2 * j, (2 * i + 1) * (i + 1) + 2 * j
                for t in range(uses):
                    ci, si = gains[2 * i, t], sign * gains[2 * i + 1, t]
                    cj, sj = gains[2 * j, t], sign * gains[2 * j + 1, t]
                    a, b, c, d = matrix[top, t], matrix[top + 1, t], matrix[bottom, t], matrix[bottom + 1, t]
                    p, q, r, s = ci * a + si * c, ci * b + si * d, ci * c - si * a, ci * d - si * b
                    matrix[top, t], matrix[top + 1, t] = <floating>(p * cj + q * sj), <floating>(q * cj - p * sj)
                    matrix[bottom, t], matrix[bottom + 1, t] = <floating>(r * cj + s * sj), <floating>(s * cj - r * sj)
            top, bottom = i * (2 * i + 1) + 2 * i, (2 * i + 1) * (i + 1) + 2 * i
            for t in range(uses):
                ci, si = gains[2 * i, t], sign * gains[2 * i + 1, t]
                a, c, d = matrix[top, t], matrix[bottom, t], matrix[bottom + 1, t]
                p, q, r, s = ci * a + si * c, ci * c + si * d, ci * c - si * a, ci * d - si * c
                matrix[top, t] = <floating>(p * ci + q * si)
                matrix[bottom, t], matrix[bottom + 1, t] = <floating>(r * ci + s * si), <floating>(s * ci - r * si)
