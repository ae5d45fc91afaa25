# Small products with rows over the antennas, of which there is a set for each subcarrier. BLAS
# would spend most of its time on the calls.
#
# A row holds interleaved complex numbers. In work space it is padded with zeros to whole blocks.

cdef enum:
    BLOCK = 4  # vectors


cdef class Space:
    """Work space of zeros that starts on a cache line."""

    cdef void* memory
    cdef void* start

    def __cinit__(self, size_t size):
        self.memory = calloc(size + 64, 1)
        if self.memory == NULL:
            raise MemoryError("too many antennas or users")
        self.start = <void*>((<size_t>self.memory + 63) & ~<size_t>63)

    def __dealloc__(self):
        free(self.memory)


cdef inline Py_ssize_t per_vector(size_t item) noexcept nogil:
    return (sizeof(floats) if item == sizeof(float) else sizeof(doubles)) // item


cdef inline Py_ssize_t padded(Py_ssize_t count, size_t item) noexcept nogil:
    cdef Py_ssize_t block = BLOCK * per_vector(item)
    return (count + block - 1) // block * block


cdef void weigh_rows(const vector* rows, Py_ssize_t count, Py_ssize_t width, const void* factors,
                     vector* out) noexcept nogil:
    """Two rows: the sums of the rows times their complex factors' real, and imaginary, parts."""
    cdef vector real[BLOCK]
    cdef vector imag[BLOCK]
    cdef const vector* row
    cdef Py_ssize_t block, m, v
    for block in range(width // BLOCK):
        clear(&real[0], BLOCK)
        clear(&imag[0], BLOCK)
        for m in range(count):
            row = rows + m * width + block * BLOCK
            for v in range(BLOCK):
                if vector is floats:
                    real[v] += (<const float*>factors)[2 * m] * row[v]
                    imag[v] += (<const float*>factors)[2 * m + 1] * row[v]
                else:
                    real[v] += (<const double*>factors)[2 * m] * row[v]
                    imag[v] += (<const double*>factors)[2 * m + 1] * row[v]
        for v in range(BLOCK):
            out[block * BLOCK + v], out[width + block * BLOCK + v] = real[v], imag[v]


cdef inline void add_combination(const floating* base, const floating* rows, const floating* factors,
                                 Py_ssize_t count, Py_ssize_t width, Py_ssize_t antennas,
                                 floating* spare, floating* out) noexcept nogil:
    """out = base + factors @ rows. `spare` is space for two rows."""
    cdef Py_ssize_t n
    if floating is float:
        weigh_rows(<const floats*>rows, count, 4 * width // sizeof(floats), factors, <floats*>spare)
    else:
        weigh_rows(<const doubles*>rows, count, 8 * width // sizeof(doubles), factors, <doubles*>spare)
    for n in range(antennas):
        out[2 * n] = base[2 * n] + (spare[2 * n] - spare[width + 2 * n + 1])
        out[2 * n + 1] = base[2 * n + 1] + (spare[2 * n + 1] + spare[width + 2 * n])


cdef void dot_rows(const vector* four, const vector* two, Py_ssize_t width, vector* out) noexcept nogil:
    cdef vector sums[8]
    cdef Py_ssize_t v, m
    clear(&sums[0], 8)
    for v in range(width):
        for m in range(4):
            sums[2 * m] += four[m * width + v] * two[v]
            sums[2 * m + 1] += four[m * width + v] * two[width + v]
    for m in range(8):
        out[m] = sums[m]


cdef inline floating lane_sum(floating* lanes) noexcept nogil:
    cdef Py_ssize_t i, count = per_vector(sizeof(floating))
    cdef floating even = lanes[0], odd = 0
    for i in range(1, count):
        even, odd = odd + lanes[i], even
    return even + odd


cdef inline floating real_dot(const floating* a, const floating* b, Py_ssize_t width) noexcept nogil:
    cdef floats narrow
    cdef doubles wide
    cdef Py_ssize_t v
    if floating is float:
        clear(&narrow, 1)
        for v in range(4 * width // sizeof(floats)):
            narrow += (<const floats*>a)[v] * (<const floats*>b)[v]
        return lane_sum(<float*>&narrow)
    else:
        clear(&wide, 1)
        for v in range(8 * width // sizeof(doubles)):
            wide += (<const doubles*>a)[v] * (<const doubles*>b)[v]
        return lane_sum(<double*>&wide)


cdef inline void match_rows(const floating* rows, Py_ssize_t count, const floating* weight,
                            const floating* row, Py_ssize_t width, floating* spare,
                            floating* out) noexcept nogil:
    """out = conj(rows) @ (weight row), which stays in `spare`. Rows and `out` run on to a multiple of 4."""
    cdef floats narrow[8]
    cdef doubles wide[8]
    cdef Py_ssize_t n, m, i
    for n in range(width):
        spare[n] = weight[n] * row[n]
    for n in range(width // 2):
        spare[width + 2 * n], spare[width + 2 * n + 1] = spare[2 * n + 1], -spare[2 * n]
    for m in range(0, count, 4):
        if floating is float:
            dot_rows(<const floats*>(rows + m * width), <const floats*>spare, 4 * width // sizeof(floats), &narrow[0])
            for i in range(8):
                out[2 * m + i] = lane_sum(<float*>&narrow[i])
        else:
            dot_rows(<const doubles*>(rows + m * width), <const doubles*>spare, 8 * width // sizeof(doubles), &wide[0])
            for i in range(8):
                out[2 * m + i] = lane_sum(<double*>&wide[i])


def combine(const double complex[:, :, :] factors, const floating[:, :, ::1] rows,
            const int64_t[::1] picked, floating[:, :, ::1] out):
    """out[f] = factors[f] @ rows[f, picked]."""
    cdef Py_ssize_t count = picked.shape[0], used = rows.shape[2], f, a, b
    cdef Py_ssize_t width = padded(used, sizeof(floating))
    cdef Space space = Space(((count + 3) * width + 2 * count) * sizeof(floating))
    cdef floating* zeros = <floating*>space.start
    cdef floating* spare = zeros + width
    cdef floating* held = spare + 2 * width
    cdef floating* own = held + count * width
    with nogil:
        for f in range(out.shape[0]):
            for b in range(count):
                memcpy(held + b * width, &rows[f, picked[b], 0], used * sizeof(floating))
            for a in range(out.shape[1]):
                for b in range(count):
                    own[2 * b], own[2 * b + 1] = factors[f, a, b].real, factors[f, a, b].imag
                add_combination(zeros, held, own, count, width, used // 2, spare, &out[f, a, 0])


def shift_rows(const floating[:, ::1] samples, const int64_t[::1] rows, const floating[::1] offset,
               const double complex[::1] factors, floating[:, ::1] out):
    """out = (samples[rows] - offset) * factors, with a complex factor for each row."""
    cdef const floating* row
    cdef floating real, imag, x, y
    cdef Py_ssize_t t, n
    with nogil:
        for t in range(rows.shape[0]):
            row, real, imag = &samples[rows[t], 0], factors[t].real, factors[t].imag
            for n in range(samples.shape[1] // 2):
                x, y = row[2 * n] - offset[2 * n], row[2 * n + 1] - offset[2 * n + 1]
                out[t, 2 * n], out[t, 2 * n + 1] = x * real - y * imag, x * imag + y * real


def weighted_energies(const floating[:, :, ::1] values, const double[:, :] weight,
                      const floating[:, ::1] precision, double[:, ::1] by_element,
                      double[:, ::1] by_column):
    """The sums of weight[f, s] values[f, s, i]**2 precision[s, i], over i and over f."""
    cdef Py_ssize_t used = values.shape[2], width = padded(used, sizeof(floating)), f, s, i
    cdef Space space = Space(2 * width * sizeof(floating))
    cdef floating* row = <floating*>space.start
    cdef floating* weighted = row + width
    cdef floating factor
    with nogil:
        for f in range(values.shape[0]):
            for s in range(values.shape[1]):
                factor = weight[f, s]
                if not factor:
                    continue
                for i in range(used):
                    row[i], weighted[i] = values[f, s, i], values[f, s, i] * precision[s, i] * factor
                for i in range(used):
                    by_column[s, i] += row[i] * weighted[i]
                by_element[f, s] = real_dot(row, weighted, width)
