# Expectation propagation between a real linear model and the users' alphabets.
#
# Each channel use has its own small system, so the vector lanes run across channel uses. Arrays
# have time on their last axis, in a multiple of LANES.

from libc.stdlib cimport free, malloc


cdef void remove_sites(floating* mean, floating* variance, const floating* precision,
                       const floating* shift, Py_ssize_t count) noexcept nogil:
    """From each axis's posterior to its cavity's mean and precision: what all else says of it."""
    cdef floating sharpness
    cdef Py_ssize_t i
    for i in range(count):
        sharpness = <floating>1 / variance[i]
        variance[i] = max(sharpness - precision[i], <floating>1e-9 * precision[i])
        mean[i] = (mean[i] * sharpness - shift[i]) / variance[i]


cdef void update_user(const floating* z, const floating* z_precision, const double* points,
                      Py_ssize_t order, floating step, floating least_share, floating* precision,
                      floating* shift) noexcept nogil:
    """Move a user's two sites towards the Gaussians that give the posterior its moments."""
    cdef floating weights[MOST_POINTS * LANES]
    cdef floating best[LANES]
    cdef floating total[LANES]
    cdef floating mean[2 * LANES]
    cdef floating square[2 * LANES]
    cdef floating x, y, dx, dy, sharpness, wanted, taken
    cdef Py_ssize_t q, lane, axis, n = SYSTEM_BYTES // sizeof(floating)
    for lane in range(n):
        best[lane], total[lane] = <floating>INFINITY, 0
    for q in range(order):
        x, y = <floating>points[2 * q], <floating>points[2 * q + 1]
        for lane in range(n):
            dx, dy = x - z[lane], y - z[n + lane]
            weights[q * n + lane] = z_precision[lane] * dx * dx + z_precision[n + lane] * dy * dy
            best[lane] = min(best[lane], weights[q * n + lane])
    for q in range(order):
        for lane in range(n):
            weights[q * n + lane] = fast_exp(<floating>0.5 * (best[lane] - weights[q * n + lane]))
            total[lane] += weights[q * n + lane]
    for axis in range(2):
        for lane in range(n):
            best[lane] = 0
        for q in range(order):
            for lane in range(n):
                best[lane] += weights[q * n + lane] * <floating>points[2 * q + axis]
        for lane in range(n):
            mean[axis * n + lane] = best[lane] / total[lane]
            best[lane] = 0
        for q in range(order):
            for lane in range(n):
                dx = <floating>points[2 * q + axis] - mean[axis * n + lane]
                best[lane] += weights[q * n + lane] * dx * dx
        for lane in range(n):
            square[axis * n + lane] = best[lane] / total[lane]
    for lane in range(2 * n):
        sharpness = <floating>1 / max(square[lane], least_share / max(z_precision[lane], <floating>1))
        wanted = sharpness - z_precision[lane]
        taken = step if wanted > 0 else <floating>0  # a negative site could make the system indefinite
        precision[lane] += taken * (wanted - precision[lane])
        shift[lane] += taken * (mean[lane] * sharpness - z[lane] * z_precision[lane] - shift[lane])


def propagate(const floating[:, ::1] gram, const floating[:, ::1] matched,
              const double[:, ::1] points, Py_ssize_t updates, double step, double least_share,
              floating[:, ::1] site_precision, floating[:, ::1] site_shift,
              double[:, ::1] z, double[:, ::1] z_precision,
              floating[:, ::1] mean=None, floating[:, ::1] covariance=None):
    """Update the alphabets' sites `updates` times, then write each axis's cavity to z.

    `gram` has one column for each channel use, or a single one for all. z and z_precision have
    time on their first axis. If given, mean and covariance get the joint posterior. Streams past
    the users are Gaussian, and keep their sites.
    """
    cdef Py_ssize_t size = matched.shape[0], uses = matched.shape[1], entries = gram.shape[0]
    cdef Py_ssize_t first = 0, update, i, lane, axes = 2 * points.shape[0]
    cdef Py_ssize_t n = SYSTEM_BYTES // sizeof(floating)
    cdef bint joint = mean is not None
    cdef void* memory = malloc(SYSTEM_BYTES * (entries + 4 * size + 1))
    if memory == NULL:
        raise MemoryError("too many users for expectation propagation")
    cdef floating* system = <floating*>((<size_t>memory + 63) & ~<size_t>63)
    cdef floating* values = system + entries * n
    cdef floating* variances = values + size * n
    cdef floating* precision = variances + size * n
    cdef floating* shift = precision + size * n
    cdef floating* entry
    cdef floating shared
    with nogil:
        while first < uses:
            for i in range(size):
                memcpy(precision + i * n, &site_precision[i, first], SYSTEM_BYTES)
                memcpy(shift + i * n, &site_shift[i, first], SYSTEM_BYTES)
            for update in range(updates + 1):
                for i in range(entries):
                    if gram.shape[1] == 1:
                        shared = gram[i, 0]
                        for lane in range(n):
                            system[i * n + lane] = shared
                    else:
                        for lane in range(n):
                            system[i * n + lane] = gram[i, first + lane]
                for i in range(size):
                    entry = system + i * (i + 3) // 2 * n
                    for lane in range(n):
                        entry[lane] += precision[i * n + lane]
                    for lane in range(n):
                        values[i * n + lane] = matched[i, first + lane] + shift[i * n + lane]
                if floating is float:
                    invert_cholesky(<floats*>system, size)
                    solve_factored(<floats*>system, size, <floats*>values, <floats*>variances)
                else:
                    invert_cholesky(<doubles*>system, size)
                    solve_factored(<doubles*>system, size, <doubles*>values, <doubles*>variances)
                if joint and update == updates:
                    if floating is float:
                        store_inverse(<floats*>system, size, <floats*>&covariance[0, first], 4 * uses)
                    else:
                        store_inverse(<doubles*>system, size, <doubles*>&covariance[0, first], 8 * uses)
                    for i in range(size):
                        memcpy(&mean[i, first], values + i * n, SYSTEM_BYTES)
                remove_sites(values, variances, precision, shift, axes * n)
                for i in range(0, axes if update < updates else 0, 2):
                    update_user(values + i * n, variances + i * n, &points[i // 2, 0],
                                points.shape[1] // 2, <floating>step, <floating>least_share,
                                precision + i * n, shift + i * n)
            for i in range(axes):
                memcpy(&site_precision[i, first], precision + i * n, SYSTEM_BYTES)
                memcpy(&site_shift[i, first], shift + i * n, SYSTEM_BYTES)
                for lane in range(n):
                    z[first + lane, i] = values[i * n + lane]
                    z_precision[first + lane, i] = variances[i * n + lane]
            first += n
    free(memory)
