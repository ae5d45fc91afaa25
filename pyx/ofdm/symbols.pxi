# Posteriors of QAM symbols in Gaussian noise. Square QAM separates into two real axes.

cdef struct Axis:
    double value[CHUNK]
    double mean[CHUNK]
    double variance[CHUNK]
    double error[CHUNK]  # about the nearest level
    float total[CHUNK]  # the levels' likelihoods, over the nearest one's


cdef void axis_posterior(Axis* axis, const double* precision, Py_ssize_t size, Py_ssize_t levels,
                         double spacing) noexcept nogil:
    """For equally likely levels, seen in complex noise of variance 1 / precision.

    Sums are taken about the nearest level and in spacings, so single precision is enough for them.
    """
    cdef float nearest[CHUNK]
    cdef float pull[CHUNK]
    cdef float sharpness[CHUNK]
    cdef float first[CHUNK]
    cdef float second[CHUNK]
    cdef double top = 0.5 * (levels - 1), per_spacing = 1 / spacing, place
    cdef float step, weight, level, count = levels, least = -60
    cdef Py_ssize_t i, number
    for i in range(size):
        place = nearest_integer(clamp(axis.value[i] * per_spacing + top, 0.0, 2 * top))
        axis.mean[i] = spacing * (place - top)
        axis.error[i] = axis.value[i] - axis.mean[i]
        nearest[i], pull[i] = place, clamp(2 * axis.error[i] * per_spacing, -1e9, 1e9)
        sharpness[i] = min(precision[i] * spacing * spacing, 1e20)
    for i in range(size):
        axis.total[i], first[i], second[i] = 1, 0, 0
    for number in range(1, levels):
        level = number
        for i in range(size):
            step = level - count if nearest[i] + level >= count else level
            weight = fast_exp(clamp(sharpness[i] * step * (pull[i] - step), least, <float>0))
            axis.total[i] += weight
            first[i] += weight * step
            second[i] += weight * step * step
    for i in range(size):
        weight = <float>1 / axis.total[i]
        first[i] *= weight
        second[i] = second[i] * weight - first[i] * (first[i] if fabsf(first[i]) > <float>1e-12 else <float>0)
    for i in range(size):
        axis.mean[i] += spacing * first[i]
        axis.variance[i] = spacing * spacing * second[i]


def symbol_posterior(const double[:, ::1] z, const double[:, ::1] noise_var,
                     const double[:, ::1] pilots, const uint8_t[:, ::1] is_data, Py_ssize_t levels,
                     double spacing, double[:, ::1] mean, double[:, ::1] variance):
    """Each complex symbol's posterior mean and variance. `is_data` repeats down the rows.

    If `mean` is empty, `variance` gets the expected squared distance from z instead.
    """
    cdef Axis real, imag
    cdef double precision[CHUNK]
    cdef double data[CHUNK]
    cdef double x, y
    cdef Py_ssize_t row, first, size, i, j
    cdef uint8_t any_data
    with nogil:
        for row in range(z.shape[0]):
            first = 0
            while first < noise_var.shape[1]:
                size, any_data = min(noise_var.shape[1] - first, <Py_ssize_t>CHUNK), 0
                j = row % is_data.shape[0]
                for i in range(size):
                    any_data |= is_data[j, first + i]
                    data[i] = is_data[j, first + i]
                for i in range(size):
                    real.value[i], imag.value[i] = z[row, 2 * (first + i)], z[row, 2 * (first + i) + 1]
                    real.mean[i] = imag.mean[i] = real.variance[i] = imag.variance[i] = 0
                if any_data:
                    for i in range(size):
                        precision[i] = 1 / noise_var[row, first + i]
                    axis_posterior(&real, precision, size, levels, spacing)
                    axis_posterior(&imag, precision, size, levels, spacing)
                for i in range(size):
                    j = first + i
                    x = data[i] * real.mean[i] + pilots[row, 2 * j]
                    y = data[i] * imag.mean[i] + pilots[row, 2 * j + 1]
                    variance[row, j] = data[i] * (real.variance[i] + imag.variance[i])
                    if mean.shape[0]:
                        mean[row, 2 * j], mean[row, 2 * j + 1] = x, y
                    else:
                        x, y = real.value[i] - x, imag.value[i] - y
                        variance[row, j] += x * x + y * y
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
    cdef float logs[CHUNK]
    cdef float chance = 1.0 / (levels * levels)
    cdef double sums[7]
    cdef double cosine, sine, x, y, p, f, data, mean_x, mean_y, var_x, var_y, along, known, unknown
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
                        logs[i] = fast_log(real.total[i] * imag.total[i] * chance)
                    for i in range(size):
                        j = first + i
                        x, y, p, data = real.value[i], imag.value[i], precision[row, j], is_data[row, j]
                        mean_x = data * real.mean[i] + pilots[row, 2 * j]
                        mean_y = data * imag.mean[i] + pilots[row, 2 * j + 1]
                        var_x, var_y = data * real.variance[i], data * imag.variance[i]
                        known = -p * ((x - mean_x) * (x - mean_x) + (y - mean_y) * (y - mean_y))
                        along = x * mean_x + y * mean_y
                        unknown = logs[i] - p * (real.error[i] * real.error[i] + imag.error[i] * imag.error[i])
                        terms[0][i] = data * unknown + (1 - data) * known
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


def unit_phasors(const double[::1] angles, double[::1] out):
    cdef double cosine, sine
    cdef Py_ssize_t i
    with nogil:
        for i in range(angles.shape[0]):
            cos_sin_of_turns(angles[i] * 0.15915494309189535, &cosine, &sine)
            out[2 * i], out[2 * i + 1] = cosine, sine
