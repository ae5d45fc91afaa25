# The converter's exact likelihood, for whole arrays.


def cell_edges(const floating[:, ::1] read, const floating[:, ::1] settings, double open_end,
               floating[:, ::1] low, floating[:, ::1] high):
    """(edge - offset) scale for the cells that were `read`. The outermost end at `open_end` steps."""
    cdef const floating[::1] step = settings[0], top = settings[1]
    cdef const floating[::1] offset = settings[2], scale = settings[3]
    cdef floating level, half = 0.5, far = open_end
    cdef Py_ssize_t t, n
    with nogil:
        for t in range(read.shape[0]):
            for n in range(read.shape[1]):
                level = read[t, n] / step[n]
                low[t, n] = ((-far if level < half - top[n] else level - half) * step[n] - offset[n]) * scale[n]
                high[t, n] = ((far if level > top[n] - half else level + half) * step[n] - offset[n]) * scale[n]


def cell_scores(const floating[:, ::1] low, const floating[:, ::1] high, const floating[:, ::1] mean,
                const floating[::1] scale, floating[:, ::1] slope, floating[:, ::1] curvature):
    """First and negated second derivative, in `mean`, of log P(low < N(mean, scale**-2) < high)."""
    cdef Py_ssize_t t, n, first
    with nogil:
        for t in range(low.shape[0]):
            for n in range(low.shape[1]):
                slope[t, n] = (low[t, n] - mean[t, n]) * scale[n]
                curvature[t, n] = (high[t, n] - mean[t, n]) * scale[n]
            first = 0
            while first < low.shape[1]:
                cell_moments(&slope[t, first], &curvature[t, first],
                             min(low.shape[1] - first, <Py_ssize_t>CHUNK), False)
                first += CHUNK
            for n in range(low.shape[1]):
                slope[t, n] *= scale[n]
                curvature[t, n] *= scale[n] * scale[n]


def sign_log_likelihoods(const double[:, ::1] signs, double[:, ::1] mean,
                         const double[:, ::1] variance, double[::1] out):
    """Each row's log-probability that complex Gaussians' parts have these signs. Overwrites `mean`."""
    cdef double margin, log_density, ratio, total
    cdef Py_ssize_t t, n
    with nogil:
        for t in range(mean.shape[0]):
            for n in range(variance.shape[1]):
                ratio = root(2 / variance[t, n])
                mean[t, 2 * n] *= ratio
                mean[t, 2 * n + 1] *= ratio
            for n in range(mean.shape[1]):
                margin = clamp(signs[t, n] * mean[t, n], -1e100, 1e100)
                log_density = -0.5 * margin * margin - 0.9189385332046727
                ratio = mills_ratio(-margin if margin < 0 else margin)
                ratio = ratio if margin < 0 else 1 - ratio * fast_exp(log_density)
                mean[t, n] = fast_log(ratio) + (log_density if margin < 0 else 0)
            total = 0
            for n in range(mean.shape[1]):
                total += mean[t, n]
            out[t] = total


def score_sums(const floating[:, ::1] slope, const floating[:, ::1] curvature, double[:, ::1] out):
    """Add each column's curvatures, squared slopes and their products to the rows of `out`."""
    cdef double square
    cdef Py_ssize_t t, n
    with nogil:
        for t in range(slope.shape[0]):
            for n in range(slope.shape[1]):
                square = <double>slope[t, n] * slope[t, n]
                out[0, n] += curvature[t, n]
                out[1, n] += square
                out[2, n] += square * curvature[t, n]


cdef void update_sites(const float* low, const float* high, const float* mean, const float* variance,
                       float* precision, float* shift, Py_ssize_t count, floating step,
                       bint half_open) noexcept nogil:
    """For up to CHUNK converters, in the precision of `step`."""
    cdef floating cavity_mean[CHUNK]
    cdef floating cavity_var[CHUNK]
    cdef floating scale[CHUNK]
    cdef floating a[CHUNK]
    cdef floating b[CHUNK]
    cdef floating one = 1, kept, own, inverse, gain, wanted
    cdef Py_ssize_t i
    for i in range(count):
        kept, own = max(one - <floating>variance[i] * precision[i], <floating>1e-4), max(variance[i], <float>0)
        inverse = one / (kept * (kept + own))  # one division serves both
        scale[i], inverse = kept * root(inverse), inverse * (kept + own)
        cavity_var[i] = own * inverse
        cavity_mean[i] = (mean[i] - <floating>variance[i] * shift[i]) * inverse
    for i in range(count):
        a[i], b[i] = (low[i] - cavity_mean[i]) * scale[i], (high[i] - cavity_mean[i]) * scale[i]
    cell_moments(&a[0], &b[0], count, half_open)
    for i in range(count):
        gain = one / (one + cavity_var[i] * (one - b[i]))
        wanted = gain * (b[i] * cavity_mean[i] + a[i] * scale[i] * (cavity_var[i] + one))
        precision[i] = <float>(step * gain * b[i] + (one - step) * precision[i])
        shift[i] = <float>(step * wanted + (one - step) * shift[i])


cdef inline void butterfly(const float* values, Py_ssize_t half, float scale, float* out) noexcept nogil:
    cdef float x, y
    cdef Py_ssize_t n
    for n in range(half):
        x, y = scale * values[n], scale * values[half + n]
        out[n], out[half + n] = x + y, x - y


def update_cell_sites(const float[:, ::1] low, const float[:, ::1] high, const float[:, ::1] mean,
                      float[:, ::1] halves, float[:, ::1] precision, float[:, ::1] shift,
                      double step, bint signs_only):
    """One EP update of each converter's site, from its input's posterior. The noise variance is 1.

    A row holds all real parts and then all imaginary ones. `halves` holds half the sums of the
    parts' variances and then half their differences, and gets the same of the new precisions.
    """
    cdef Py_ssize_t t, n, size, half = low.shape[1] // 2
    with nogil:
        for t in range(low.shape[0]):
            butterfly(&halves[t, 0], half, 1, &halves[t, 0])
            n = 0
            while n < 2 * half:
                size = min(2 * half - n, <Py_ssize_t>CHUNK)
                if signs_only:
                    update_sites(&low[t, n], &high[t, n], &mean[t, n], &halves[t, n],
                                 &precision[t, n], &shift[t, n], size, <float>step, True)
                else:
                    update_sites(&low[t, n], &high[t, n], &mean[t, n], &halves[t, n],
                                 &precision[t, n], &shift[t, n], size, step, False)
                n += size
            butterfly(&precision[t, 0], half, 0.5, &halves[t, 0])
