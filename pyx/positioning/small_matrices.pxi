# Matrices of a few rows, packed row by row. At this size a call to BLAS costs more than the work.

from libc.math cimport sqrt


cdef inline double factor_small(double* a, int n) noexcept nogil:
    """Replace a's lower triangle by its Cholesky factor, and return the factor's determinant."""
    cdef int i, j, k
    cdef double total, least, determinant = 1
    for i in range(n):
        least = 1e-14 * a[i * n + i] + 1e-100  # rounding must not make a pivot negative
        for j in range(i + 1):
            total = a[i * n + j]
            for k in range(j):
                total -= a[i * n + k] * a[j * n + k]
            a[i * n + j] = total / a[j * n + j] if j < i else sqrt(max(total, least))
        determinant *= a[i * n + i]
    return determinant


cdef inline void solve_lower(const double* factor, int n, double* b, int columns) noexcept nogil:
    """b = factor^-1 b, for b of shape (n, columns)."""
    cdef int i, j, k
    cdef double inverse
    for i in range(n):
        for k in range(i):
            for j in range(columns):
                b[i * columns + j] -= factor[i * n + k] * b[k * columns + j]
        inverse = 1 / factor[i * n + i]
        for j in range(columns):
            b[i * columns + j] *= inverse


cdef inline void solve_upper(const double* factor, int n, double* b, int columns) noexcept nogil:
    """b = factor^-T b."""
    cdef int i, j, k
    cdef double inverse
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            for j in range(columns):
                b[i * columns + j] -= factor[k * n + i] * b[k * columns + j]
        inverse = 1 / factor[i * n + i]
        for j in range(columns):
            b[i * columns + j] *= inverse


cdef inline void merge_gaussian(
    double* total, double* mean, double* cov, int n,
    double weight, const double* new_mean, const double* new_cov, int stride,
) noexcept nogil:
    """Add a weighted Gaussian to a mixture that is kept as its total weight, mean and covariance.

    `stride` is the length of `new_cov`'s rows. While the total is 0, the rest is not read.
    """
    cdef int i, j
    if not weight > 0:
        return
    if total[0] == 0:
        total[0] = weight
        for i in range(n):
            mean[i] = new_mean[i]
            for j in range(n):
                cov[i * n + j] = new_cov[i * stride + j]
        return
    total[0] += weight
    cdef double share = weight / total[0]
    for i in range(n):
        for j in range(n):
            cov[i * n + j] = share * new_cov[i * stride + j] + (1 - share) * (
                cov[i * n + j] + share * (new_mean[i] - mean[i]) * (new_mean[j] - mean[j])
            )
    for i in range(n):
        mean[i] += share * (new_mean[i] - mean[i])
