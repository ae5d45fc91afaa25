# Hard decisions and exact log-likelihood ratios. Square QAM separates into two real axes.

cdef enum:
    LANES = 32  # samples whose metrics are held side by side
    MOST_LEVELS = 16


def nearest_qam(const floating[::1] z, double spacing, const int64_t[:, ::1] index_at,
                int64_t[::1] out):
    """`index_at` is the grid of indices, real part first, most negative level first."""
    cdef floating per_level = 1 / spacing
    cdef floating middle = 0.5 * index_at.shape[0], last = index_at.shape[0] - 1
    cdef int32_t levels[2 * CHUNK]
    cdef Py_ssize_t first = 0, size, i
    with nogil:
        while first < out.shape[0]:
            size = min(out.shape[0] - first, <Py_ssize_t>CHUNK)
            for i in range(2 * size):
                levels[i] = <int32_t>clamp(z[2 * first + i] * per_level + middle, <floating>0, last)
            for i in range(size):
                out[first + i] = index_at[levels[2 * i], levels[2 * i + 1]]
            first += size


cdef inline void bit_llr(const double* metrics, Py_ssize_t labels, int mask,
                         double* llr) noexcept nogil:
    """From log-likelihoods (labels, LANES), log P(1)/P(0) of the label bit that `mask` picks."""
    cdef double best[2][LANES]
    cdef double total[2][LANES]
    cdef double metric
    cdef Py_ssize_t label, lane
    cdef int bit
    for lane in range(LANES):
        best[0][lane], best[1][lane] = metrics[lane], metrics[mask * LANES + lane]
        total[0][lane] = total[1][lane] = 0
    for label in range(labels):
        bit = (label & mask) != 0
        for lane in range(LANES):
            metric = metrics[label * LANES + lane]
            best[bit][lane] = metric if metric > best[bit][lane] else best[bit][lane]
    for label in range(labels):
        bit = (label & mask) != 0
        for lane in range(LANES):
            total[bit][lane] += fast_exp(metrics[label * LANES + lane] - best[bit][lane])
    for lane in range(LANES):
        metric = best[1][lane] - best[0][lane] + fast_log(total[1][lane] / total[0][lane])
        llr[lane] = clamp(metric, -1e38, 1e38)  # finite in single precision too


def qam_llr(const floating[::1] z, const double[::1] precision, const double[::1] levels,
            floating[:, ::1] out):
    """`levels` holds an axis's amplitudes by label; the two axes' bits alternate in `out`."""
    cdef double metrics[MOST_LEVELS * LANES]
    cdef double value[LANES]
    cdef double weight[LANES]
    cdef double llr[LANES]
    cdef Py_ssize_t axis_bits = out.shape[1] // 2, first = 0, size, lane, label, bit
    with nogil:
        while first < z.shape[0]:
            size = min(z.shape[0] - first, <Py_ssize_t>LANES)
            for lane in range(LANES):
                value[lane] = clamp(<double>z[first + lane], -1e100, 1e100) if lane < size else 0
                weight[lane] = precision[(first + lane) >> 1] if lane < size else 0
            for label in range(levels.shape[0]):
                for lane in range(LANES):
                    metrics[label * LANES + lane] = (
                        (2 * value[lane] - levels[label]) * levels[label] * weight[lane])
            for bit in range(axis_bits):
                bit_llr(metrics, levels.shape[0], 1 << (axis_bits - 1 - bit), llr)
                for lane in range(size):
                    out[(first + lane) >> 1, 2 * bit + (lane & 1)] = <floating>llr[lane]
            first += size
