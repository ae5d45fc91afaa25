# Small symmetric systems, side by side: each entry is a row of SYSTEM_BYTES, with one lane for each
# system. A matrix is packed by the rows of its lower triangle, and its size is even.

cdef enum:
    SYSTEM_BYTES = 128  # with which a matrix of size 20 stays in the first cache
    MOST_VECTORS = SYSTEM_BYTES // 4


cdef inline vector* packed(vector* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return matrix + (row * (row + 1) // 2 + column) * (SYSTEM_BYTES // sizeof(vector))


cdef inline void inverse_roots(floating* entry, const floating* left) noexcept nogil:
    """1 / sqrt(what is `left` of a diagonal entry), which rounding must not make negative."""
    cdef floating least = 1e-7 if floating is float else 1e-15
    cdef Py_ssize_t lane
    for lane in range(SYSTEM_BYTES // sizeof(floating)):
        entry[lane] = <floating>1 / root(<floating>max(left[lane], least * entry[lane]))


cdef inline void finish_pivot(vector* entry, const vector* row, Py_ssize_t count) noexcept nogil:
    cdef vector left[MOST_VECTORS]
    cdef Py_ssize_t k, v, n = SYSTEM_BYTES // sizeof(vector)
    for v in range(n):
        left[v] = entry[v]
    for k in range(count):
        for v in range(n):
            left[v] -= row[k * n + v] * row[k * n + v]
    if vector is floats:
        inverse_roots(<float*>entry, <const float*>left)
    else:
        inverse_roots(<double*>entry, <const double*>left)


cdef void invert_cholesky(vector* a, Py_ssize_t size) noexcept nogil:
    """Replace A by M, the inverse of its Cholesky factor, so that A^-1 = M'M.

    Rows go in pairs, which share what they read of the others.
    """
    cdef vector upper[MOST_VECTORS]
    cdef vector lower[MOST_VECTORS]
    cdef vector* first
    cdef vector* second
    cdef vector* other
    cdef Py_ssize_t i, j, k, v, n = SYSTEM_BYTES // sizeof(vector)
    for i in range(0, size, 2):
        first, second = packed(a, i, 0), packed(a, i + 1, 0)
        for j in range(i):
            other = packed(a, j, 0)
            for v in range(n):
                upper[v], lower[v] = first[j * n + v], second[j * n + v]
            for k in range(j):
                for v in range(n):
                    upper[v] -= first[k * n + v] * other[k * n + v]
                    lower[v] -= second[k * n + v] * other[k * n + v]
            for v in range(n):
                first[j * n + v] = upper[v] * other[j * n + v]
                second[j * n + v] = lower[v] * other[j * n + v]
        finish_pivot(first + i * n, first, i)
        for v in range(n):
            lower[v] = second[i * n + v]
        for k in range(i):
            for v in range(n):
                lower[v] -= second[k * n + v] * first[k * n + v]
        for v in range(n):
            second[i * n + v] = lower[v] * first[i * n + v]
        finish_pivot(second + (i + 1) * n, second, i + 1)
    for i in range(0, size, 2):
        first, second = packed(a, i, 0), packed(a, i + 1, 0)
        for j in range(i):
            clear(&upper[0], n)
            clear(&lower[0], n)
            other = packed(a, j, j)
            for k in range(j, i):
                for v in range(n):
                    upper[v] -= first[k * n + v] * other[v]
                    lower[v] -= second[k * n + v] * other[v]
                other += (k + 1) * n
            for v in range(n):
                first[j * n + v] = upper[v] = upper[v] * first[i * n + v]
                second[j * n + v] = (lower[v] - second[i * n + v] * upper[v]) * second[(i + 1) * n + v]
        for v in range(n):
            second[i * n + v] *= -first[i * n + v] * second[(i + 1) * n + v]


cdef void solve_factored(vector* m, Py_ssize_t size, vector* values, vector* variances) noexcept nogil:
    """values = M'M values, and variances = diag(M'M)."""
    cdef vector total[MOST_VECTORS]
    cdef vector squares[MOST_VECTORS]
    cdef vector* entry
    cdef Py_ssize_t i, j, v, n = SYSTEM_BYTES // sizeof(vector)
    for i in range(size - 1, -1, -1):
        entry = packed(m, i, 0)
        clear(&total[0], n)
        for j in range(i + 1):
            for v in range(n):
                total[v] += entry[j * n + v] * values[j * n + v]
        for v in range(n):
            values[i * n + v] = total[v]
    for j in range(size):
        clear(&total[0], n)
        clear(&squares[0], n)
        entry = packed(m, j, j)
        for i in range(j, size):
            for v in range(n):
                total[v] += entry[v] * values[i * n + v]
                squares[v] += entry[v] * entry[v]
            entry += (i + 1) * n
        for v in range(n):
            values[j * n + v], variances[j * n + v] = total[v], squares[v]


cdef void store_inverse(vector* m, Py_ssize_t size, vector* out, Py_ssize_t stride) noexcept nogil:
    """M'M, packed, with entries that are `stride` bytes apart."""
    cdef vector total[MOST_VECTORS]
    cdef vector* row
    cdef Py_ssize_t i, j, k, v, n = SYSTEM_BYTES // sizeof(vector)
    for i in range(size):
        for j in range(i + 1):
            clear(&total[0], n)
            row = packed(m, i, 0)
            for k in range(i, size):
                for v in range(n):
                    total[v] += row[i * n + v] * row[j * n + v]
                row += (k + 1) * n
            for v in range(n):
                out[v] = total[v]
            out = <vector*>(<char*>out + stride)
