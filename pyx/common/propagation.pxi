# Expectation propagation between a real linear model and the users' alphabets.
#
# Each of LANES channel uses has its own small system, so the vector lanes run across channel uses.
# Arrays have time on their last axis, in a multiple of LANES. Symmetric matrices are packed by the
# rows of their lower triangle.

from libc.stdlib cimport free, malloc


cdef inline double* packed(double* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return matrix + (row * (row + 1) // 2 + column) * LANES


cdef inline void invert_cholesky(double* a, Py_ssize_t size, double least_pivot) noexcept nogil:
    """Replace A by M, the inverse of its Cholesky factor, so that A^-1 = M'M."""
    cdef double total[LANES]
    cdef double* left
    cdef double* right
    cdef double* entry
    cdef Py_ssize_t i, j, k, lane
    for i in range(size):
        left = packed(a, i, 0)
        for j in range(i + 1):
            right, entry = packed(a, j, 0), packed(a, i, j)
            for lane in range(LANES):
                total[lane] = entry[lane]
            for k in range(j):
                for lane in range(LANES):
                    total[lane] -= left[k * LANES + lane] * right[k * LANES + lane]
            if j < i:
                for lane in range(LANES):
                    total[lane] *= right[j * LANES + lane]
            else:
                for lane in range(LANES):
                    total[lane] = 1 / sqrt(max(total[lane], least_pivot * entry[lane]))
            for lane in range(LANES):
                entry[lane] = total[lane]
    for i in range(size):
        left = packed(a, i, 0)
        for j in range(i):
            for lane in range(LANES):
                total[lane] = 0
            for k in range(j, i):
                right = packed(a, k, j)
                for lane in range(LANES):
                    total[lane] -= left[k * LANES + lane] * right[lane]
            for lane in range(LANES):
                total[lane] *= left[i * LANES + lane]
            for lane in range(LANES):
                left[j * LANES + lane] = total[lane]


cdef inline void solve_factored(double* m, Py_ssize_t size, unaliased values,
                                unaliased variances) noexcept nogil:
    """values = M'M values, and variances = diag(M'M)."""
    cdef double total[LANES]
    cdef double squares[LANES]
    cdef double* entry
    cdef Py_ssize_t i, j, lane
    for i in range(size - 1, -1, -1):
        entry = packed(m, i, 0)
        for lane in range(LANES):
            total[lane] = 0
        for j in range(i + 1):
            for lane in range(LANES):
                total[lane] += entry[j * LANES + lane] * values[j * LANES + lane]
        for lane in range(LANES):
            values[i * LANES + lane] = total[lane]
    for j in range(size):
        for lane in range(LANES):
            total[lane] = squares[lane] = 0
        for i in range(j, size):
            entry = packed(m, i, j)
            for lane in range(LANES):
                total[lane] += entry[lane] * values[i * LANES + lane]
                squares[lane] += entry[lane] * entry[lane]
        for lane in range(LANES):
            values[j * LANES + lane], variances[j * LANES + lane] = total[lane], squares[lane]


cdef inline void store_covariance(double* m, Py_ssize_t size, floating* out,
                                  Py_ssize_t stride) noexcept nogil:
    cdef double total[LANES]
    cdef double* row
    cdef Py_ssize_t i, j, k, lane
    for i in range(size):
        for j in range(i + 1):
            for lane in range(LANES):
                total[lane] = 0
            for k in range(i, size):
                row = packed(m, k, 0)
                for lane in range(LANES):
                    total[lane] += row[i * LANES + lane] * row[j * LANES + lane]
            for lane in range(LANES):
                out[lane] = <floating>total[lane]
            out += stride


cdef inline void remove_site(const double* mean, const double* variance, const double* precision,
                             const double* shift, unaliased z, unaliased z_precision) noexcept nogil:
    """What the received samples and the other users say about one axis: its cavity."""
    cdef Py_ssize_t lane
    for lane in range(LANES):
        z_precision[lane] = max(1 / variance[lane] - precision[lane], 1e-9 * precision[lane])
        z[lane] = (mean[lane] / variance[lane] - shift[lane]) / z_precision[lane]


cdef inline void match_site(const double* z, const double* z_precision, const double* mean,
                            const double* square, const double* total, double step,
                            double least_share, unaliased precision, unaliased shift) noexcept nogil:
    """Move one axis's site towards the Gaussian that gives the posterior these moments."""
    cdef Py_ssize_t lane
    cdef double centre, sharpness, wanted, taken
    for lane in range(LANES):
        centre = mean[lane] / total[lane]
        sharpness = 1 / max(square[lane] / total[lane] - centre * centre,
                            least_share / max(z_precision[lane], 1.0))
        wanted = sharpness - z_precision[lane]
        taken = step if wanted > 0 else 0  # a negative site could make the system indefinite
        precision[lane] += taken * (wanted - precision[lane])
        shift[lane] += taken * (centre * sharpness - z[lane] * z_precision[lane] - shift[lane])


cdef inline void update_user(Evidence* e, const double* points, Py_ssize_t order, double step,
                             double least_share, double* precision, double* shift,
                             Py_ssize_t stride) noexcept nogil:
    cdef double metrics[MOST_POINTS * LANES]
    cdef double best[LANES]
    cdef double total[LANES]
    cdef double mean[LANES]
    cdef double square[LANES]
    cdef double value
    cdef Py_ssize_t q, lane, axis
    for q in range(order):
        for lane in range(LANES):
            metrics[q * LANES + lane] = -0.5 * distance(e, lane, points[2 * q], points[2 * q + 1])
    exponentiate(metrics, order, best, total)
    for axis in range(2):
        for lane in range(LANES):
            mean[lane] = square[lane] = 0
        for q in range(order):
            value = points[2 * q + axis]
            for lane in range(LANES):
                mean[lane] += metrics[q * LANES + lane] * value
                square[lane] += metrics[q * LANES + lane] * (value * value)
        match_site(&e.imag[0] if axis else &e.real[0],
                   &e.imag_precision[0] if axis else &e.real_precision[0], mean, square, total,
                   step, least_share, precision + axis * stride, shift + axis * stride)


def propagate(const floating[:, ::1] gram, const floating[:, ::1] matched,
              const double[:, ::1] points, Py_ssize_t updates, double step, double least_share,
              double[:, ::1] site_precision, double[:, ::1] site_shift,
              double[:, ::1] z, double[:, ::1] z_precision,
              floating[:, ::1] mean=None, floating[:, ::1] covariance=None):
    """Update the alphabets' sites `updates` times, then write each axis's cavity to z.

    `gram` has one column for each channel use, or a single one for all. z and z_precision have
    time on their first axis. If given, mean and covariance get the joint posterior. Streams past
    the users are Gaussian, and keep their sites.
    """
    cdef Py_ssize_t size = matched.shape[0], uses = matched.shape[1], entries = gram.shape[0]
    cdef Py_ssize_t first = 0, update, i, user, lane
    cdef bint joint = mean is not None
    cdef Evidence e
    cdef void* memory = malloc(8 * LANES * (entries + 2 * size + 1))
    if memory == NULL:
        raise MemoryError("too many users for expectation propagation")
    cdef double* system = <double*>((<size_t>memory + 63) & ~<size_t>63)
    cdef double* values = system + entries * LANES
    cdef double* variances = values + size * LANES
    cdef double* entry
    cdef double shared
    with nogil:
        while first < uses:
            for update in range(updates + 1):
                for i in range(entries):
                    if gram.shape[1] == 1:
                        shared = gram[i, 0]
                        for lane in range(LANES):
                            system[i * LANES + lane] = shared
                    else:
                        for lane in range(LANES):
                            system[i * LANES + lane] = gram[i, first + lane]
                for i in range(size):
                    entry = packed(system, i, i)
                    for lane in range(LANES):
                        entry[lane] += site_precision[i, first + lane]
                        values[i * LANES + lane] = matched[i, first + lane] + site_shift[i, first + lane]
                invert_cholesky(system, size, 1e-7 if floating is float else 1e-15)
                solve_factored(system, size, values, variances)
                for user in range(points.shape[0]):
                    i = 2 * user
                    remove_site(values + i * LANES, variances + i * LANES, &site_precision[i, first],
                                &site_shift[i, first], e.real, e.real_precision)
                    remove_site(values + (i + 1) * LANES, variances + (i + 1) * LANES,
                                &site_precision[i + 1, first], &site_shift[i + 1, first],
                                e.imag, e.imag_precision)
                    if update < updates:
                        update_user(&e, &points[user, 0], points.shape[1] // 2, step, least_share,
                                    &site_precision[i, first], &site_shift[i, first], uses)
                        continue
                    for lane in range(LANES):
                        z[first + lane, i], z[first + lane, i + 1] = e.real[lane], e.imag[lane]
                        z_precision[first + lane, i] = e.real_precision[lane]
                        z_precision[first + lane, i + 1] = e.imag_precision[lane]
            if joint:
                store_covariance(system, size, &covariance[0, first], uses)
                for i in range(size):
                    for lane in range(LANES):
                        mean[i, first + lane] = <floating>values[i * LANES + lane]
            first += LANES
    free(memory)
