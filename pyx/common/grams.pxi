# Gram matrices of many channel draws at once. The draws are on the last axis, so that the loops
# vectorise whatever the number of users; the axis before it holds the real and imaginary parts.


def ray_grams(const double[:, :, ::1] sines, const double[:, :, :, ::1] gains, double antennas,
              double[:, :, :, ::1] work, double[:, :, :, ::1] out):
    """The (K, K) matrices H'H of (K, R) rays to a line array, by the Dirichlet kernel.

    `work` has shape (K, R, 6, draws), and `out` must hold zeros.
    """
    cdef Py_ssize_t k, l, r, q, c, count = sines.shape[2]
    cdef double x, y, cosine, sine
    cdef double* a
    cdef const double* b
    cdef double* total
    with nogil:
        for k in range(sines.shape[0]):
            for r in range(sines.shape[1]):
                a, b = &work[k, r, 0, 0], &sines[k, r, 0]
                for c in range(count):
                    cos_sin_of_turns(0.25 * b[c], &cosine, &sine)
                    a[c], a[count + c] = cosine, sine
                for c in range(count):
                    cos_sin_of_turns(0.25 * antennas * b[c], &cosine, &sine)
                    a[2 * count + c], a[3 * count + c] = cosine, sine
                for c in range(count):  # each gain, as the middle of the array sees it
                    cosine = a[2 * count + c] * a[c] + a[3 * count + c] * a[count + c]
                    sine = a[3 * count + c] * a[c] - a[2 * count + c] * a[count + c]
                    x, y = gains[k, r, 0, c], gains[k, r, 1, c]
                    a[4 * count + c], a[5 * count + c] = x * cosine - y * sine, x * sine + y * cosine
        for k in range(sines.shape[0]):
            for l in range(k + 1):
                total = &out[k, l, 0, 0]
                for r in range(sines.shape[1]):
                    for q in range(sines.shape[1]):
                        add_ray_pair(&work[k, r, 0, 0], &work[l, q, 0, 0], antennas, total, count)


cdef inline void add_ray_pair(const double* a, const double* b, double antennas, double* total,
                              Py_ssize_t count) noexcept nogil:
    cdef double real[128]
    cdef double imag[128]
    cdef double top, bottom
    cdef Py_ssize_t first = 0, size, c, n = count
    while first < count:
        size = min(count - first, 128)
        for c in range(size):  # into local arrays, which the compiler knows to overlap nothing
            top = b[3 * n + c] * a[2 * n + c] - b[2 * n + c] * a[3 * n + c]
            bottom = b[n + c] * a[c] - b[c] * a[n + c]
            top = antennas if bottom * bottom < 1e-20 else top / bottom
            real[c] = top * (a[4 * n + c] * b[4 * n + c] + a[5 * n + c] * b[5 * n + c])
            imag[c] = top * (a[4 * n + c] * b[5 * n + c] - a[5 * n + c] * b[4 * n + c])
        for c in range(size):
            total[c] += real[c]
        for c in range(size):
            total[n + c] += imag[c]
        first, a, b, total = first + size, a + size, b + size, total + size


def inverse_diagonals(double[:, :, :, ::1] matrices, double[:, :, ::1] column, double[:, ::1] out):
    """Of Hermitian matrices that exceed the identity, given by their lower triangles.

    They are spoilt, by Goodnight's sweep operator. `column` is space of shape (K + 1, 2, draws).
    """
    cdef Py_ssize_t users = out.shape[0], count = out.shape[1], p, k, l, c
    cdef double* pivot = &column[users, 0, 0]
    cdef double* target
    cdef const double* a
    cdef const double* b
    with nogil:
        for p in range(users):
            for c in range(count):
                pivot[c] = 1 / max(matrices[p, p, 0, c], 1.0)
            for k in range(users):
                target = &matrices[max(k, p), min(k, p), 0, 0]
                for c in range(count):
                    column[k, 0, c] = target[c]
                    target[c] *= pivot[c]
                for c in range(count):
                    column[k, 1, c] = target[count + c] if k > p else -target[count + c]
                    target[count + c] *= pivot[c]
            for k in range(users):
                for l in range(k + 1):
                    if k != p and l != p:
                        a, b, target = &column[k, 0, 0], &column[l, 0, 0], &matrices[k, l, 0, 0]
                        for c in range(count):
                            target[c] -= pivot[c] * (a[c] * b[c] + a[count + c] * b[count + c])
                        for c in range(count):
                            target[count + c] -= pivot[c] * (a[count + c] * b[c] - a[c] * b[count + c])
            for c in range(count):
                matrices[p, p, 0, c] = -pivot[c]
        for k in range(users):
            for c in range(count):
                out[k, c] = -matrices[k, k, 0, c]
