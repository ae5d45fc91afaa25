# Posteriors of QAM symbols in Gaussian noise. Square QAM separates into two real axes.

cdef struct Axis:
    double value[CHUNK]
    double mean[CHUNK]
    double variance[CHUNK]
    double log_likelihood[CHUNK]


cdef inline void axis_posterior(Axis* axis, const double* precision, Py_ssize_t size,
                                Py_ssize_t levels, double spacing) noexcept nogil:
    """For equally likely levels, seen in complex noise of variance 1 / precision."""
    cdef double nearest[CHUNK]
    cdef double total[CHUNK]
    cdef double top = 0.5 * (levels - 1), per_spacing = 1 / spacing, level, step, weight
    cdef Py_ssize_t i, number
    for i in range(size):
        step = clamp(axis.value[i] * per_spacing, -top, top)
        nearest[i] = spacing * (nearest_integer(step + top) - top)
        total[i] = axis.mean[i] = axis.variance[i] = 0
    # Sums are taken about the nearest level, so that a small variance does not cancel away.
    for number in range(levels):
        level = spacing * (number - top)
        for i in range(size):
            step = level - nearest[i]
            weight = fast_exp(min(precision[i] * step * (2 * axis.value[i] - level - nearest[i]), 0.0))
            total[i] += weight
            axis.mean[i] += weight * step
            axis.variance[i] += weight * step * step
    for i in range(size):
        weight = 1 / total[i]
        step = axis.mean[i] * weight
        axis.mean[i] = nearest[i] + step
        axis.variance[i] = axis.variance[i] * weight - step * step
        step = axis.value[i] - nearest[i]
        axis.log_likelihood[i] = fast_log(total[i] / levels) - precision[i] * step * step


def symbol_posterior(const double[::1] z, const double[::1] precision, Py_ssize_t levels,
                     double spacing, double[::1] mean, double[::1] variance):
    """Each complex symbol's posterior mean and variance."""
    cdef Axis real, imag
    cdef Py_ssize_t first = 0, size, i
    with nogil:
        while first < precision.shape[0]:
            size = min(precision.shape[0] - first, <Py_ssize_t>CHUNK)
            for i in range(size):
                real.value[i], imag.value[i] = z[2 * (first + i)], z[2 * (first + i) + 1]
            axis_posterior(&real, &precision[first], size, levels, spacing)
            axis_posterior(&imag, &precision[first], size, levels, spacing)
            for i in range(size):
                mean[2 * (first + i)], mean[2 * (first + i) + 1] = real.mean[i], imag.mean[i]
                variance[first + i] = real.variance[i] + imag.variance[i]
            first += size


def phase_likelihood(const double[:, ::1] z, const double[:, ::1] precision,
                     const double[:, ::1] pilots, const double[:, ::1] is_data,
                     const double[::1] frequency, Py_ssize_t levels, double spacing,
                     const double[:, ::1] phase, const double[::1] ramp, double[:, :, ::1] out):
    """How well each row of z, an OFDM symbol, fits once exp(j (phase + ramp f)) is taken out.

    `phase` has several trial values for each row. out[row, trial] gets the log-likelihood, its
    derivatives in phase, ramp and log gain, and then the observed information on those three.
    """
    cdef Axis real, imag
    cdef double terms[5][CHUNK]
    cdef double sums[7]
    cdef double cosine, sine, x, y, p, f, data, mean_x, mean_y, var_x, var_y, along, known
    cdef Py_ssize_t row, trial, first, size, i, j
    with nogil:
        for row in range(phase.shape[0]):
            for trial in range(phase.shape[1]):
                for j in range(7):
                    sums[j] = 0
                first = 0
                while first < frequency.shape[0]:
                    size = min(frequency.shape[0] - first, <Py_ssize_t>CHUNK)
                    for i in range(size):
                        j = first + i
                        cos_sin_of_turns((phase[row, trial] + ramp[row] * frequency[j])
                                         * 0.15915494309189535, &cosine, &sine)
                        real.value[i] = z[row, 2 * j] * cosine + z[row, 2 * j + 1] * sine
                        imag.value[i] = z[row, 2 * j + 1] * cosine - z[row, 2 * j] * sine
                    axis_posterior(&real, &precision[row, first], size, levels, spacing)
                    axis_posterior(&imag, &precision[row, first], size, levels, spacing)
                    for i in range(size):
                        j = first + i
                        x, y, p, data = real.value[i], imag.value[i], precision[row, j], is_data[row, j]
                        mean_x = data * real.mean[i] + pilots[row, 2 * j]
                        mean_y = data * imag.mean[i] + pilots[row, 2 * j + 1]
                        var_x, var_y = data * real.variance[i], data * imag.variance[i]
                        known = -p * ((x - mean_x) * (x - mean_x) + (y - mean_y) * (y - mean_y))
                        along = x * mean_x + y * mean_y
                        terms[0][i] = (data * (real.log_likelihood[i] + imag.log_likelihood[i])
                                       + (1 - data) * known)
                        terms[1][i] = 2 * p * (y * mean_x - x * mean_y)
                        terms[2][i] = 2 * p * (along - mean_x * mean_x - mean_y * mean_y - var_x - var_y)
                        # Unsure symbols say less: the variance of the score is taken off.
                        terms[3][i] = 2 * p * (along - 2 * p * (y * y * var_x + x * x * var_y))
                        terms[4][i] = 2 * p * (mean_x * mean_x + mean_y * mean_y + var_x + var_y)
                    for i in range(size):
                        f = frequency[first + i]
                        sums[0] += terms[0][i]
                        sums[1] += terms[1][i]
                        sums[2] += terms[1][i] * f
                        sums[3] += terms[2][i]
                        sums[4] += terms[3][i]
                        sums[5] += terms[3][i] * f * f
                        sums[6] += terms[4][i]
                    first += size
                for j in range(7):
                    out[row, trial, j] = sums[j]
