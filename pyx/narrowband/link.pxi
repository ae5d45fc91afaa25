# The whole link for a linear receiver, a tile of channel uses at a time, so that the antennas'
# samples never leave the cache.

from scipy.linalg.cython_blas cimport dgemm, sgemm


cdef inline void multiply(const floating* left, const floating* right, floating* out, int rows,
                          int inner, int columns) noexcept nogil:
    """out = left @ right, all row-major."""
    cdef floating one = 1, zero = 0
    if floating is float:
        sgemm("N", "N", &columns, &rows, &inner, &one, <float*>right, &columns, <float*>left, &inner,
              &zero, out, &columns)
    else:
        dgemm("N", "N", &columns, &rows, &inner, &one, <double*>right, &columns, <double*>left, &inner,
              &zero, out, &columns)


def run_link(const floating[:, ::1] points, const int64_t[:, ::1] indices,
             const double[:, ::1] doppler, int64_t time, const floating[:, ::1] mixing,
             uint64_t noise_key, int64_t address, double variance,
             const floating[::1] bias, const floating[::1] per_step, double top,
             const floating[:, ::1] weights, floating[:, ::1] carried, floating[:, ::1] samples,
             floating[:, ::1] estimates):
    """Send `indices` and equalize them into `estimates`. `carried` and `samples` hold one tile.

    `doppler` is empty for a fixed channel, and `per_step` where nothing is quantized.
    """
    cdef Py_ssize_t users = indices.shape[1], first = 0, rows, t, k
    cdef const floating* offsets = &bias[0] if per_step.shape[0] else NULL
    cdef const floating* scales = &per_step[0] if per_step.shape[0] else NULL
    with nogil:
        while first < indices.shape[0]:
            rows = min(indices.shape[0] - first, samples.shape[0])
            for t in range(rows):
                for k in range(users):
                    memcpy(&carried[t, 2 * k], &points[k, 2 * indices[first + t, k]], 2 * sizeof(floating))
                if doppler.shape[0]:
                    spread_row(&carried[t, 0], users, &doppler[0, 0], doppler.shape[0], time + first + t)
            multiply(&carried[0, 0], &mixing[0, 0], &samples[0, 0], rows, mixing.shape[0], mixing.shape[1])
            for t in range(rows):
                receive_row(row_key(noise_key, address + first + t), <floating>variance, &samples[t, 0],
                            samples.shape[1] // 2, offsets, scales, <floating>top)
            multiply(&samples[0, 0], &weights[0, 0], &estimates[first, 0], rows, weights.shape[0],
                     weights.shape[1])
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
