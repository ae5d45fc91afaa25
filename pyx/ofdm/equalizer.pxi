# The Gaussian posterior of the streams on each resource element.
#
# A vector over the antennas is held as its real parts and then its imaginary parts, each padded
# with zeros to `width`, a multiple of 8.


cdef inline void invert_hermitian(double* a, Py_ssize_t size) noexcept nogil:
    """Gauss-Jordan elimination in place; a positive definite matrix needs no pivoting."""
    cdef Py_ssize_t i, j, k
    cdef double* pivot_row
    cdef double* row
    cdef double scale, real, imag, x, y
    for k in range(size):
        pivot_row = a + 2 * size * k
        scale = 1 / pivot_row[2 * k]
        pivot_row[2 * k], pivot_row[2 * k + 1] = 1, 0
        for j in range(2 * size):
            pivot_row[j] *= scale
        for i in range(size):
            if i == k:
                continue
            row = a + 2 * size * i
            real, imag = row[2 * k], row[2 * k + 1]
            row[2 * k] = row[2 * k + 1] = 0
            for j in range(size):
                x, y = pivot_row[2 * j], pivot_row[2 * j + 1]
                row[2 * j] -= real * x - imag * y
                row[2 * j + 1] -= real * y + imag * x


cdef inline void inner(const double* a, const double* b, Py_ssize_t width,
                       double* out) noexcept nogil:
    """The sum of conj(a) b."""
    cdef double real[8]
    cdef double imag[8]
    cdef Py_ssize_t block, i
    for i in range(8):
        real[i] = imag[i] = 0
    for block in range(width // 8):
        for i in range(8):
            real[i] += a[i] * b[i] + a[width + i] * b[width + i]
            imag[i] += a[i] * b[width + i] - a[width + i] * b[i]
        a, b = a + 8, b + 8
    for i in range(4):
        real[i], imag[i] = real[i] + real[i + 4], imag[i] + imag[i + 4]
    out[0] = (real[0] + real[2]) + (real[1] + real[3])
    out[1] = (imag[0] + imag[2]) + (imag[1] + imag[3])


cdef inline void combine(const double* vectors, const double* factors, Py_ssize_t count,
                         Py_ssize_t width, double sign, double* out) noexcept nogil:
    """Add `sign` times a complex combination of the vectors."""
    cdef double real[8]
    cdef double imag[8]
    cdef const double* a
    cdef Py_ssize_t block, m, i
    for block in range(width // 8):
        for i in range(8):
            real[i] = imag[i] = 0
        for m in range(count):
            a = vectors + 2 * width * m + 8 * block
            for i in range(8):
                real[i] += factors[2 * m] * a[i] - factors[2 * m + 1] * a[width + i]
                imag[i] += factors[2 * m] * a[width + i] + factors[2 * m + 1] * a[i]
        for i in range(8):
            out[8 * block + i] += sign * real[i]
        for i in range(8):
            out[width + 8 * block + i] += sign * imag[i]


cdef inline void split(const double* pairs, Py_ssize_t count, Py_ssize_t width,
                       double* out) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(count):
        out[n], out[width + n] = pairs[2 * n], pairs[2 * n + 1]


cdef inline void leverages(const double* channel, const double* covariance, Py_ssize_t size,
                           Py_ssize_t width, double* factors, double* vector,
                           double* out) noexcept nogil:
    """The diagonal of H C H', from one triangle of C."""
    cdef const double* h
    cdef Py_ssize_t i, j, n
    memset(out, 0, width * sizeof(double))
    for i in range(size):
        for j in range(i):
            factors[2 * j] = 2 * covariance[2 * (j * size + i)]
            factors[2 * j + 1] = 2 * covariance[2 * (j * size + i) + 1]
        factors[2 * i], factors[2 * i + 1] = covariance[2 * i * (size + 1)], 0
        memset(vector, 0, 2 * width * sizeof(double))
        combine(channel, factors, i + 1, width, 1, vector)
        h = channel + 2 * width * i
        for n in range(width):
            out[n] += vector[n] * h[n] + vector[width + n] * h[width + n]


def equalize(const double[:, :, ::1] received, const double[:, :, :, ::1] modes,
             const double[:, :, ::1] shapes, const double[:, ::1] precision,
             const double[::1] scale, const double[:, :, ::1] prior_mean,
             const double[:, :, ::1] prior_var, const double[:, ::1] weight,
             const uint8_t[::1] repeats, double least_prior, double[:, :, :, ::1] split_modes,
             double[:, :, :, ::1] channels, double[:, ::1] vectors, double[:, :, ::1] matrices,
             double[:, :, ::1] mean, double[:, :, ::1] covariance, double[:, :, ::1] extrinsic,
             double[:, :, ::1] extrinsic_var, double[:, :, ::1] residual, double[:, ::1] misfit,
             double[:, ::1] spread, double[:, ::1] absorbed, double[::1] absorbed_by_subcarrier):
    """As `receivers.equalizer.equalize`, which names the outputs; the sums must hold zeros.

    Stream m's channel in symbol s is shapes[s, m] @ modes[f, m]. A symbol `repeats` if it has the
    last one's channel and noise. The four arrays from `split_modes` on are work space of zeros.
    """
    cdef Py_ssize_t size = modes.shape[1], antennas = precision.shape[1], width = channels.shape[3]
    cdef Py_ssize_t f, s, m, b, i, j, n
    cdef double* h = &channels[0, 0, 0, 0]
    cdef double* weighted = &channels[1, 0, 0, 0]
    cdef double* error = &vectors[0, 0]
    cdef double* noise = &vectors[1, 0]
    cdef double* share = &vectors[2, 0]
    cdef double* gram = &matrices[0, 0, 0]
    cdef double* inverse = &matrices[1, 0, 0]
    cdef double* matched = &matrices[2, 0, 0]
    cdef double* step = &matrices[3, 0, 0]
    cdef double* prior = &matrices[4, 0, 0]
    cdef double* row
    cdef const double* mode
    cdef double value, real, imag, total, shared = 0
    cdef bint same, measures = absorbed.shape[0] > 0
    with nogil:
        for f in range(received.shape[0]):
            for m in range(size):
                for b in range(modes.shape[2]):
                    split(&modes[f, m, b, 0], antennas, width, &split_modes[m, b, 0, 0])
            for s in range(received.shape[1]):
                same = repeats[s]
                if not same:
                    value = 1 / scale[f]
                    for n in range(antennas):
                        noise[n] = noise[width + n] = precision[s, n] * value
                    for m in range(size):
                        row, mode = h + 2 * width * m, &split_modes[m, 0, 0, 0]
                        value = shapes[s, m, 0]
                        for n in range(2 * width):
                            row[n] = value * mode[n]
                        for b in range(1, modes.shape[2]):
                            value, mode = shapes[s, m, b], &split_modes[m, b, 0, 0]
                            for n in range(2 * width):
                                row[n] += value * mode[n]
                        for n in range(2 * width):
                            weighted[2 * width * m + n] = row[n] * noise[n]
                        for j in range(m + 1):
                            inner(weighted + 2 * width * m, h + 2 * width * j, width, step)
                            i = 2 * (m * size + j)
                            gram[i], gram[i + 1] = step[0], step[1] * (j != m)
                            i = 2 * (j * size + m)
                            gram[i], gram[i + 1] = step[0], -step[1] * (j != m)
                for m in range(size):
                    value = max(prior_var[f, s, m], least_prior / max(gram[2 * m * (size + 1)], 1.0))
                    same, prior[m] = same and value == prior[m], value
                if not same:
                    memcpy(inverse, gram, 2 * size * size * sizeof(double))
                    for m in range(size):
                        # The loading covers the rounding of H'H, where there is no noise to do so.
                        i = 2 * m * (size + 1)
                        inverse[i] = inverse[i] * (1 + 1e-13) + 1 / prior[m]
                    invert_hermitian(inverse, size)
                    if measures:
                        leverages(h, inverse, size, width, step, &vectors[3, 0], share)
                        shared = 0
                        for n in range(antennas):
                            share[n] *= noise[n]
                            shared += share[n]

                split(&received[f, s, 0], antennas, width, error)
                combine(h, &prior_mean[f, s, 0], size, width, -1, error)
                for m in range(size):
                    inner(weighted + 2 * width * m, error, width, matched + 2 * m)
                total = spread[f, s] = 0
                for m in range(size):
                    row, real, imag = inverse + 2 * size * m, 0, 0
                    for j in range(size):
                        real += row[2 * j] * matched[2 * j] - row[2 * j + 1] * matched[2 * j + 1]
                        imag += row[2 * j] * matched[2 * j + 1] + row[2 * j + 1] * matched[2 * j]
                    step[2 * m], step[2 * m + 1] = real, imag
                    total += (real * real + imag * imag) / prior[m]
                    spread[f, s] += row[2 * m]
                    mean[f, s, 2 * m] = prior_mean[f, s, 2 * m] + real
                    mean[f, s, 2 * m + 1] = prior_mean[f, s, 2 * m + 1] + imag
                    value = 1 / max(1 / row[2 * m] - 1 / prior[m], 1e-9)
                    extrinsic_var[f, s, m], value = value, value / row[2 * m]
                    extrinsic[f, s, 2 * m] = prior_mean[f, s, 2 * m] + real * value
                    extrinsic[f, s, 2 * m + 1] = prior_mean[f, s, 2 * m + 1] + imag * value
                combine(h, step, size, width, -1, error)
                for n in range(antennas):
                    residual[f, s, 2 * n], residual[f, s, 2 * n + 1] = error[n], error[width + n]
                row = &vectors[3, 0]
                for n in range(2 * width):
                    row[n] = error[n] * noise[n]
                inner(row, error, width, step)
                misfit[f, s], value = total + step[0], weight[f, s]
                if value > 0:
                    row = &covariance[f, 0, 0]
                    for i in range(2 * size * size):
                        row[i] += value * inverse[i]
                    if measures:
                        absorbed_by_subcarrier[f] += shared
                        for n in range(antennas):
                            absorbed[s, n] += share[n]
