# The converter's exact likelihood, for whole arrays.


def cell_scores(const double[:, ::1] low, const double[:, ::1] high, const double[:, ::1] mean,
                const double[::1] variance, double[:, ::1] slope, double[:, ::1] curvature):
    cdef Py_ssize_t t, n
    cdef double first, second
    with nogil:
        for t in range(low.shape[0]):
            for n in range(low.shape[1]):
                cell_score(low[t, n], high[t, n], mean[t, n], variance[n], &first, &second)
                slope[t, n], curvature[t, n] = first, second


def update_cell_sites(const float[::1] low, const float[::1] high, const float[::1] mean,
                      const float[::1] variance, float[::1] precision, float[::1] shift):
    """One EP update of each converter's site, from its input's posterior. The noise variance is 1."""
    cdef Py_ssize_t i
    cdef double kept, cavity_mean, cavity_var, slope, curvature, gain
    with nogil:
        for i in range(low.shape[0]):
            kept = 1 / max(1 - <double>variance[i] * precision[i], 1e-4)
            cavity_var = max(<double>variance[i], 0.0) * kept
            cavity_mean = (mean[i] - <double>variance[i] * shift[i]) * kept
            cell_score(low[i], high[i], cavity_mean, cavity_var + 1, &slope, &curvature)
            gain = 1 / (1 - cavity_var * curvature)
            precision[i] = <float>(gain * curvature)
            shift[i] = <float>(gain * (curvature * cavity_mean + slope))
