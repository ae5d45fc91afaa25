# The Gaussian posterior of the streams on each resource element.


cdef inline void invert_hermitian(double* a, Py_ssize_t size) noexcept nogil:
    """Gauss-Jordan elimination in place; a positive definite matrix needs no pivoting."""
    cdef Py_ssize_t i, j, k
    cdef double* pivot_row
    cdef double* row
    cdef double scale, real, imag, x, y
    for k in range(size):
        pivot_row = a + 2 * size * k
        scale = 1 / pivot_row[2 * k]
        pivot_row[2 * k], pivot_row[2 * k + 1] = 1, 0
        for j in range(2 * size):
            pivot_row[j] *= scale
        for i in range(size):
            if i == k:
                continue
            row = a + 2 * size * i
            real, imag = row[2 * k], row[2 * k + 1]
            row[2 * k] = row[2 * k + 1] = 0
            for j in range(size):
                x, y = pivot_row[2 * j], pivot_row[2 * j + 1]
                row[2 * j] -= real * x - imag * y
                row[2 * j + 1] -= real * y + imag * x


def solve_streams(double[:, ::1] gram, const double[:, ::1] prior_var, const double[:, ::1] matched,
                  double[:, ::1] step, double[:, ::1] variance):
    """Each row of `gram`, a complex matrix G, becomes the covariance (G + diag(1 / prior_var))^-1.

    `step` gets the covariance times `matched`, and `variance` its diagonal.
    """
    cdef Py_ssize_t size = prior_var.shape[1], element, i, j
    cdef double* a
    cdef double real, imag
    with nogil:
        for element in range(gram.shape[0]):
            a = &gram[element, 0]
            for i in range(size):
                # The loading covers the rounding of G, where there is no noise to do so.
                a[2 * i * (size + 1)] = a[2 * i * (size + 1)] * (1 + 1e-13) + 1 / prior_var[element, i]
            invert_hermitian(a, size)
            for i in range(size):
                real = imag = 0
                for j in range(size):
                    real += a[2 * j] * matched[element, 2 * j] - a[2 * j + 1] * matched[element, 2 * j + 1]
                    imag += a[2 * j] * matched[element, 2 * j + 1] + a[2 * j + 1] * matched[element, 2 * j]
                step[element, 2 * i], step[element, 2 * i + 1] = real, imag
                variance[element, i] = a[2 * i]
                a += 2 * size
