# The squared-exponential kernel. Rows come centred and divided by their length scales, so that
# -|a - b|^2 / 2 = a.b - |a|^2 / 2 - |b|^2 / 2 is one matrix product with little cancellation.

from scipy.linalg.cython_blas cimport ddot, dgemm


cdef inline double dot(int count, const double* a, const double* b) noexcept nogil:
    cdef int step = 1
    return ddot(&count, <double*>a, &step, <double*>b, &step)


cdef inline void exponentiate_products(
    double* row, Py_ssize_t count, double half_norm, const double* half_norms, double variance
) noexcept nogil:
    """Turn one row of inner products into kernel values, in place."""
    cdef Py_ssize_t j
    cdef double exponent
    for j in range(count):
        exponent = row[j] - half_norm - half_norms[j]
        row[j] = variance * fast_exp(0.0 if exponent > 0 else exponent)  # above 0 only by rounding


cdef void kernel_tile(
    const double* a, int rows, const double[:, ::1] b, const double* b_half_norms,
    double variance, double* out,
) noexcept nogil:
    cdef int columns = b.shape[0], width = b.shape[1]
    cdef double one = 1, zero = 0
    cdef Py_ssize_t i
    dgemm("T", "N", &columns, &rows, &width, &one, <double*>&b[0, 0], &width,
          <double*>a, &width, &zero, out, &columns)
    for i in range(rows):
        exponentiate_products(out + i * columns, columns,
                              0.5 * dot(width, a + i * width, a + i * width), b_half_norms, variance)


def squared_exponential(const double[:, ::1] a, const double[:, ::1] b,
                        const double[::1] b_half_norms, double variance, Py_ssize_t tile_rows,
                        double[:, ::1] out):
    """out[i, j] = variance * exp(-|a[i] - b[j]|^2 / 2)."""
    cdef Py_ssize_t start = 0
    with nogil:
        while start < a.shape[0]:
            kernel_tile(&a[start, 0], min(tile_rows, a.shape[0] - start), b, &b_half_norms[0],
                        variance, &out[start, 0])
            start += tile_rows


def squared_exponential_sums(const double[:, ::1] a, const double[:, ::1] b,
                             const double[::1] b_half_norms, double variance,
                             const double[::1] weights, double[:, ::1] tile, double[::1] out):
    """The kernel matrix times weights, holding only one tile of its rows at a time."""
    cdef Py_ssize_t start = 0, rows, i
    with nogil:
        while start < a.shape[0]:
            rows = min(tile.shape[0], a.shape[0] - start)
            kernel_tile(&a[start, 0], rows, b, &b_half_norms[0], variance, &tile[0, 0])
            for i in range(rows):
                out[start + i] = dot(b.shape[0], &tile[i, 0], &weights[0])
            start += rows
