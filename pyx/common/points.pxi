# Decisions on each user's own points, from Gaussian evidence with a precision for each real axis.
# `precision` has one row for each row of `z`, or a single row for all.

cdef enum:
    MOST_POINTS = 256

cdef struct Evidence:
    double real[LANES]
    double imag[LANES]
    double real_precision[LANES]
    double imag_precision[LANES]


cdef inline Py_ssize_t gather(const double[:, ::1] z, const double[:, ::1] precision,
                              Py_ssize_t first, Py_ssize_t user, Evidence* out) noexcept nogil:
    """Load one user's next symbols, repeating the last into spare lanes. Returns how many."""
    cdef Py_ssize_t size = min(z.shape[0] - first, <Py_ssize_t>LANES), lane, t
    cdef Py_ssize_t varies = precision.shape[0] > 1
    for lane in range(LANES):
        t = first + min(lane, size - 1)
        out.real[lane], out.imag[lane] = z[t, 2 * user], z[t, 2 * user + 1]
        out.real_precision[lane] = precision[t * varies, 2 * user]
        out.imag_precision[lane] = precision[t * varies, 2 * user + 1]
    return size


cdef inline void log_likelihoods(Evidence* e, const double* points, const double* spread,
                                 Py_ssize_t order, double* metrics) noexcept nogil:
    """Fill (order, LANES). `spread`, the uncertainty of each point, widens the evidence."""
    cdef Py_ssize_t q, lane
    cdef double x, y, half, along, across, dx, dy
    for q in range(order):
        x, y, half = points[2 * q], points[2 * q + 1], 0.5 * spread[q]
        for lane in range(LANES):
            along = e.real_precision[lane] / (1 + half * e.real_precision[lane])
            across = e.imag_precision[lane] / (1 + half * e.imag_precision[lane])
            dx, dy = e.real[lane] - x, e.imag[lane] - y
            metrics[q * LANES + lane] = 0.5 * (
                fast_log(along * across) - along * dx * dx - across * dy * dy)


cdef inline void exponentiate(double* metrics, Py_ssize_t order, double* best,
                              double* total) noexcept nogil:
    """Replace metrics by exp(metric - best), and sum them."""
    cdef Py_ssize_t q, lane
    for lane in range(LANES):
        best[lane], total[lane] = metrics[lane], 0
    for q in range(1, order):
        for lane in range(LANES):
            best[lane] = max(best[lane], metrics[q * LANES + lane])
    for q in range(order):
        for lane in range(LANES):
            metrics[q * LANES + lane] = fast_exp(metrics[q * LANES + lane] - best[lane])
            total[lane] += metrics[q * LANES + lane]


cdef inline double distance(Evidence* e, Py_ssize_t lane, double x, double y) noexcept nogil:
    cdef double dx = e.real[lane] - x, dy = e.imag[lane] - y
    return e.real_precision[lane] * dx * dx + e.imag_precision[lane] * dy * dy


def nearest_point(const double[:, ::1] z, const double[:, ::1] precision,
                  const double[:, ::1] points, int64_t[:, ::1] out):
    cdef Evidence e
    cdef int64_t least[LANES]
    cdef int64_t labelled
    cdef Py_ssize_t first = 0, size, user, q, lane
    with nogil:
        while first < z.shape[0]:
            for user in range(points.shape[0]):
                size = gather(z, precision, first, user, &e)
                for lane in range(LANES):
                    least[lane] = 0x7FFFFFFFFFFFFFFFLL
                for q in range(points.shape[1] // 2):
                    for lane in range(LANES):
                        # Positive doubles order as their bits do, and the lowest byte can carry
                        # the label, so one minimum finds both.
                        labelled = <int64_t>bits_of_double(
                            distance(&e, lane, points[user, 2 * q], points[user, 2 * q + 1]))
                        least[lane] = min(least[lane], (labelled & ~255LL) | q)
                for lane in range(size):
                    out[first + lane, user] = least[lane] & 255
            first += LANES


def decision_errors(const double[:, ::1] z, const double[:, ::1] points,
                    const int64_t[:, ::1] indices, const int64_t[::1] edges, double[:, :, ::1] out):
    """For the error e about each decided point p, by window and user: the sums of |e|^2 and of
    e conj(p), and the largest |e|^2. `out` is (windows, K, 4), and starts as zeros."""
    cdef Py_ssize_t window, t, user
    cdef double x, y, dx, dy, square
    cdef double* sums
    with nogil:
        for window in range(out.shape[0]):
            for t in range(edges[window], edges[window + 1]):
                for user in range(points.shape[0]):
                    x, y = points[user, 2 * indices[t, user]], points[user, 2 * indices[t, user] + 1]
                    dx, dy = z[t, 2 * user] - x, z[t, 2 * user + 1] - y
                    square, sums = dx * dx + dy * dy, &out[window, user, 0]
                    sums[0] += square
                    sums[1] += dx * x + dy * y
                    sums[2] += dy * x - dx * y
                    sums[3] = max(sums[3], square)


def point_llr(const double[:, ::1] z, const double[:, ::1] precision, const double[:, ::1] points,
              const double[:, ::1] spread, double[:, :, ::1] out):
    cdef Evidence e
    cdef double metrics[MOST_POINTS * LANES]
    cdef double llr[LANES]
    cdef Py_ssize_t first = 0, size, user, bit, lane, order = spread.shape[1], bits = out.shape[2]
    with nogil:
        while first < z.shape[0]:
            for user in range(points.shape[0]):
                size = gather(z, precision, first, user, &e)
                log_likelihoods(&e, &points[user, 0], &spread[user, 0], order, metrics)
                for bit in range(bits):
                    bit_llr(metrics, order, 1 << (bits - 1 - bit), llr)
                    for lane in range(size):
                        out[first + lane, user, bit] = llr[lane]
            first += LANES


def point_probabilities(const double[:, ::1] z, const double[:, ::1] precision,
                        const double[:, ::1] points, const double[:, ::1] spread,
                        double[:, :, ::1] out, double[::1] fit):
    """`out` is (users, order, time). Each user's log-likelihood is added to `fit`."""
    cdef Evidence e
    cdef double metrics[MOST_POINTS * LANES]
    cdef double best[LANES]
    cdef double total[LANES]
    cdef Py_ssize_t first = 0, size, user, q, lane, order = spread.shape[1]
    with nogil:
        while first < z.shape[0]:
            for user in range(points.shape[0]):
                size = gather(z, precision, first, user, &e)
                log_likelihoods(&e, &points[user, 0], &spread[user, 0], order, metrics)
                exponentiate(metrics, order, best, total)
                for lane in range(LANES):
                    best[lane] += fast_log(total[lane])
                    total[lane] = 1 / total[lane]
                for lane in range(size):
                    fit[user] += best[lane]
                for q in range(order):
                    for lane in range(size):
                        out[user, q, first + lane] = metrics[q * LANES + lane] * total[lane]
            first += LANES
