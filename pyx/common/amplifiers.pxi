# Memoryless amplifiers on interleaved complex samples. Each returns whether its input was finite.


cdef inline floating power_of(floating real, floating imag) noexcept nogil:
    """|x|**2, kept below overflow so that a huge input saturates instead of giving NaN."""
    cdef floating largest = 1e30 if floating is float else 1e300
    cdef floating power = real * real + imag * imag
    return largest if power > largest else power


def saleh(const floating[::1] x, double drive, double alpha_a, double epsilon_a,
          double alpha_phi, double epsilon_phi, floating[::1] out):
    cdef floating gain_top = alpha_a * drive, gain_slope = epsilon_a * drive * drive
    cdef floating turns_top = alpha_phi * drive * drive / 6.283185307179586
    cdef floating turns_slope = epsilon_phi * drive * drive
    cdef floating gain[CHUNK]
    cdef floating turns[CHUNK]
    cdef floating real, imag, power, cosine, sine
    cdef Py_ssize_t first = 0, size, i
    cdef bint finite = True
    with nogil:
        while first < x.shape[0]:
            size = min((x.shape[0] - first) // 2, <Py_ssize_t>CHUNK)
            finite &= is_finite(&x[first], 2 * size)
            for i in range(size):
                power = power_of(x[first + 2 * i], x[first + 2 * i + 1])
                gain[i] = gain_top / (<floating>1 + gain_slope * power)
                turns[i] = turns_top * power / (<floating>1 + turns_slope * power)
            for i in range(size):
                cos_sin_of_turns(turns[i], &cosine, &sine)
                gain[i], turns[i] = gain[i] * cosine, gain[i] * sine
            for i in range(size):
                real, imag = x[first + 2 * i], x[first + 2 * i + 1]
                out[first + 2 * i] = real * gain[i] - imag * turns[i]
                out[first + 2 * i + 1] = real * turns[i] + imag * gain[i]
            first += 2 * size
    return finite


def rapp(const floating[::1] x, double linear_gain, double saturation, double smoothness,
         floating[::1] out):
    cdef double ratio = (linear_gain / saturation) ** 2
    cdef double real, imag, exponent, softplus, gain
    cdef Py_ssize_t i
    cdef uint32_t faults = 0
    with nogil:
        for i in range(x.shape[0] // 2):
            real, imag = x[2 * i], x[2 * i + 1]
            faults |= not_finite(real) | not_finite(imag)
            # log(1 + power**smoothness), in a form that cannot overflow.
            exponent = smoothness * fast_log(ratio * power_of(real, imag) + 1e-300)
            softplus = (exponent if exponent > 0 else 0) + fast_log(1 + fast_exp(-fabs(exponent)))
            gain = linear_gain * fast_exp(softplus * (-0.5 / smoothness))
            out[2 * i] = <floating>(gain * real)
            out[2 * i + 1] = <floating>(gain * imag)
    return not faults >> 31


def polynomial(const floating[::1] x, double drive, const double[:, ::1] coefficients,
               double limit, floating[::1] out):
    """u * sum(c[k] |u|**k), where u is drive * x with its amplitude held at `limit`."""
    cdef double scale[CHUNK]
    cdef double amplitude[CHUNK]
    cdef double gain_real[CHUNK]
    cdef double gain_imag[CHUNK]
    cdef double real, imag, driven
    cdef Py_ssize_t first = 0, size, i, k
    cdef uint32_t faults = 0
    with nogil:
        while first < x.shape[0]:
            size = min((x.shape[0] - first) // 2, <Py_ssize_t>CHUNK)
            for i in range(size):
                real, imag = x[first + 2 * i], x[first + 2 * i + 1]
                faults |= not_finite(real) | not_finite(imag)
                driven = drive * sqrt(power_of(real, imag))
                amplitude[i] = limit if driven > limit else driven
                scale[i] = drive * limit / driven if driven > limit else drive
                gain_real[i] = gain_imag[i] = 0
            for k in range(coefficients.shape[0] - 1, -1, -1):
                for i in range(size):
                    gain_real[i] = gain_real[i] * amplitude[i] + coefficients[k, 0]
                    gain_imag[i] = gain_imag[i] * amplitude[i] + coefficients[k, 1]
            for i in range(size):
                real, imag = scale[i] * x[first + 2 * i], scale[i] * x[first + 2 * i + 1]
                out[first + 2 * i] = <floating>(real * gain_real[i] - imag * gain_imag[i])
                out[first + 2 * i + 1] = <floating>(real * gain_imag[i] + imag * gain_real[i])
            first += 2 * size
    return not faults >> 31
