# The whole link for a linear receiver, a tile of channel uses at a time, so that the antennas'
# samples never leave the cache. narrowband/fused.py describes the arrays.

from libc.stdint cimport int16_t
from scipy.linalg.cython_blas cimport dgemm, sgemm

cdef enum:
    STRIP = 32  # values of a row whose sums stay in registers
    GROUP = 2 * CHUNK // STRIP  # rows whose noise is made together


cdef inline void multiply(const floating* left, const floating* right, floating* out, int rows,
                          int inner, int columns, int left_width, int out_width) noexcept nogil:
    """out = left @ right, all row-major."""
    cdef floating one = 1, zero = 0
    if floating is float:
        sgemm("N", "N", &columns, &rows, &inner, &one, <float*>right, &columns, <float*>left,
              &left_width, &zero, out, &out_width)
    else:
        dgemm("N", "N", &columns, &rows, &inner, &one, <double*>right, &columns, <double*>left,
              &left_width, &zero, out, &out_width)


cdef void multiply_codes(const int16_t* codes, const int16_t* weights, Py_ssize_t width,
                         int32_t* sums) noexcept nogil:
    """The products of four rows of codes with two rows of weights."""
    cdef int32_t a0 = 0, a1 = 0, b0 = 0, b1 = 0, c0 = 0, c1 = 0, d0 = 0, d1 = 0
    cdef Py_ssize_t i
    for i in range(width // STRIP * STRIP):
        a0 += codes[i] * weights[i]
        a1 += codes[i] * weights[width + i]
        b0 += codes[width + i] * weights[i]
        b1 += codes[width + i] * weights[width + i]
        c0 += codes[2 * width + i] * weights[i]
        c1 += codes[2 * width + i] * weights[width + i]
        d0 += codes[3 * width + i] * weights[i]
        d1 += codes[3 * width + i] * weights[width + i]
    sums[0], sums[1], sums[2], sums[3] = a0, a1, b0, b1
    sums[4], sums[5], sums[6], sums[7] = c0, c1, d0, d1


cdef inline void receive_strip(const floating* images, const int64_t* indices, Py_ssize_t users,
                               Py_ssize_t order, const float* normals, const floating* deviation,
                               const floating* bias, floating top, floating* samples,
                               int16_t* codes) noexcept nogil:
    """Add up noise, bias and the `users`' images, or `samples` if there are none. Then convert."""
    cdef floating total[STRIP]
    cdef const floating* image = images + indices[0] * STRIP if users else samples
    cdef Py_ssize_t k, i
    for i in range(STRIP):
        total[i] = image[i] + bias[i] + deviation[i] * normals[i]
    for k in range(1, users):
        image = images + (k * order + indices[k]) * STRIP
        for i in range(STRIP):
            total[i] += image[i]
    if codes != NULL:
        for i in range(STRIP):
            codes[i] = <int16_t><int32_t>(clamp(total[i], -top, top) + (top + <floating>0.5))
    else:
        for i in range(STRIP):
            samples[i] = cell_middle(clamp(total[i], -top, top)) if top else total[i]


def run_link(const int64_t[:, ::1] indices, int64_t time, uint64_t noise_key, int64_t address,
             const floating[:, ::1] points, const double[:, ::1] doppler,
             const floating[:, ::1] mixing, const floating[:, :, :, ::1] images,
             const floating[::1] deviation, const floating[::1] bias, double top,
             const floating[:, ::1] weights, const int16_t[:, ::1] code_weights,
             const int64_t[::1] code_offsets, const double[::1] code_scales,
             floating[:, ::1] carried, floating[:, ::1] samples, int16_t[:, ::1] codes,
             uint64_t[::1] keys, floating[:, ::1] estimates):
    """Send `indices` and equalize them into `estimates`."""
    cdef uint32_t words[2][CHUNK]
    cdef float normals[2 * CHUNK]
    cdef int32_t sums[8]
    cdef Py_ssize_t users = indices.shape[1], width = samples.shape[1], first = 0
    cdef Py_ssize_t rows, group, size, t, k, j, strip, imaged = users if images.shape[0] else 0
    cdef Py_ssize_t pairs = STRIP // 2
    cdef bint coded = code_weights.shape[0] > 0
    with nogil:
        while first < indices.shape[0]:
            rows = min(indices.shape[0] - first, samples.shape[0])
            for t in range(rows):
                keys[t] = row_key(noise_key, address + first + t)
            if not imaged:
                for t in range(rows):
                    for k in range(users):
                        memcpy(&carried[t, 2 * k], &points[k, 2 * indices[first + t, k]], 2 * sizeof(floating))
                    if doppler.shape[0]:
                        spread_row(&carried[t, 0], users, &doppler[0, 0], doppler.shape[0], time + first + t)
                multiply(&carried[0, 0], &mixing[0, 0], &samples[0, 0], rows, mixing.shape[0],
                         mixing.shape[1], mixing.shape[0], width)
            for strip in range(bias.shape[0] // STRIP):  # whose images stay in the first cache
                group, j = 0, strip * STRIP
                while group < rows:
                    size = min(rows - group, <Py_ssize_t>GROUP)
                    for t in range(size):
                        draw_words(keys[group + t], j // 2, &words[0][t * pairs], &words[1][t * pairs], pairs)
                    normals_of(words[0], words[1], normals, size * pairs)
                    for t in range(group, group + size):
                        receive_strip(&images[strip, 0, 0, 0] if imaged else <const floating*>NULL,
                                      &indices[first + t, 0], imaged, images.shape[2],
                                      normals + (t - group) * STRIP, &deviation[j], &bias[j],
                                      <floating>top, &samples[t, j], &codes[t, j] if coded else NULL)
                    group += size
            if coded:
                for group in range(0, rows, 4):
                    for k in range(0, 2 * users, 2):
                        multiply_codes(&codes[group, 0], &code_weights[k, 0], codes.shape[1], sums)
                        for t in range(min(rows - group, 4)):
                            for j in range(2):
                                estimates[first + group + t, k + j] = <floating>(
                                    (2 * <int64_t>sums[2 * t + j] - code_offsets[k + j]) * code_scales[k + j])
            else:
                multiply(&samples[0, 0], &weights[0, 0], &estimates[first, 0], rows,
                         weights.shape[0], weights.shape[1], width, weights.shape[1])
            first += rows


def count_errors(const int64_t[:, ::1] sent, const int64_t[:, ::1] decided, int64_t[::1] errors,
                 int64_t[::1] bit_errors, int64_t[::1] so_far):
    """Add to each user's counts. so_far[t] gets the symbol errors in the rows before t."""
    cdef Py_ssize_t t, k
    cdef int64_t flipped, wrong, total = 0
    with nogil:
        so_far[0] = 0
        for t in range(sent.shape[0]):
            for k in range(sent.shape[1]):
                flipped = sent[t, k] ^ decided[t, k]
                wrong = flipped != 0
                flipped = (flipped & 0x55) + (flipped >> 1 & 0x55)
                flipped = (flipped & 0x33) + (flipped >> 2 & 0x33)
                bit_errors[k] += (flipped & 15) + (flipped >> 4)
                errors[k] += wrong
                total += wrong
            so_far[t + 1] = total
