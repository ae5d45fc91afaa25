# The training covariance and the gradient of the log marginal likelihood. Only lower triangles
# are read and written; BLAS, which reads columns, calls them upper.

from scipy.linalg.cython_blas cimport dsymm, dsymv, dsyrk


def training_covariance(const double[:, ::1] scaled, const double[:, ::1] gram, double signal_var,
                        double linear_var, double noise_var, double[::1] half_norms,
                        double[:, ::1] smooth, double[:, ::1] covariance):
    """smooth = the squared-exponential part; covariance = smooth + linear_var gram + noise_var I."""
    cdef int n = scaled.shape[0], width = scaled.shape[1]
    cdef double one = 1, zero = 0
    cdef Py_ssize_t i, j
    with nogil:
        dsyrk("U", "T", &n, &width, &one, <double*>&scaled[0, 0], &width, &zero, &smooth[0, 0], &n)
        for i in range(n):
            half_norms[i] = 0.5 * smooth[i, i]
            exponentiate_products(&smooth[i, 0], i + 1, half_norms[i], &half_norms[0], signal_var)
            for j in range(i + 1):
                covariance[i, j] = smooth[i, j] + linear_var * gram[i, j]
            covariance[i, i] += noise_var


def likelihood_gradient(const double[:, ::1] scaled, const double[:, ::1] gram,
                        const double[::1] weights, double linear_var, double noise_var,
                        double[:, ::1] inverse, double[:, ::1] smooth, double[:, ::1] product,
                        double[:, ::1] vectors, double[::1] gradient):
    """The gradient in the logs of (signal_var, each length scale, linear_var, noise_var).

    With D = weights weights' - inverse, each entry is sum(D * dK) / 2. For the length scales that
    is rowsum(W) @ Z**2 - colsum(Z * (W @ Z)), W = D * smooth, so no n x n x width tensor is formed.
    `inverse` and `smooth` are overwritten; `product` (n, width) and `vectors` (2, n) are scratch.
    """
    cdef int n = scaled.shape[0], width = scaled.shape[1], step = 1
    cdef double one = 1, zero = 0, signal_sum = 0, linear_sum = 0, trace = 0, weight, row_sum
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(n):
            weight = weights[i]
            for j in range(i + 1):
                inverse[i, j] = weight * weights[j] - inverse[i, j]
                smooth[i, j] *= inverse[i, j]
            linear_sum += 2 * dot(i, &inverse[i, 0], &gram[i, 0]) + inverse[i, i] * gram[i, i]
            trace += inverse[i, i]
            signal_sum += smooth[i, i]
            smooth[i, i] = 0  # it cancels in the length scales' entries, and would cost digits
            vectors[0, i] = 1
        dsymv("U", &n, &one, &smooth[0, 0], &n, &vectors[0, 0], &step, &zero, &vectors[1, 0], &step)
        dsymm("R", "U", &width, &n, &one, &smooth[0, 0], &n, <double*>&scaled[0, 0], &width,
              &zero, &product[0, 0], &width)
        gradient[:] = 0
        for i in range(n):
            row_sum = vectors[1, i]
            signal_sum += row_sum
            for j in range(width):
                gradient[1 + j] += scaled[i, j] * (row_sum * scaled[i, j] - product[i, j])
        gradient[0] = 0.5 * signal_sum
        gradient[width + 1] = 0.5 * linear_var * linear_sum
        gradient[width + 2] = 0.5 * noise_var * trace
