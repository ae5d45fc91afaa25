# Random numbers addressed by (key, time, column), so that no result depends on the block size.
# The word at an address is SplitMix64's output function, applied once for time and once for column.

cdef extern from *:
    const uint64_t GOLDEN "0x9E3779B97F4A7C15ULL"


cdef inline uint64_t scramble(uint64_t word) noexcept nogil:
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBULL
    return word ^ (word >> 31)


cdef inline uint64_t row_key(uint64_t key, int64_t time) noexcept nogil:
    return scramble(key + <uint64_t>time * GOLDEN)


cdef inline void draw_index_row(uint64_t row, int bits, int64_t* out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        row += GOLDEN
        out[k] = scramble(row) >> (64 - bits)


cdef inline void draw_polar(uint64_t row, floating variance, floating* radius, floating* turns,
                            Py_ssize_t count) noexcept nogil:
    """Box-Muller: a word's top 40 bits (31 for float) give the radius, its low 24 the angle."""
    cdef uint64_t word
    cdef Py_ssize_t n
    # Short loops overlap their iterations better than one long chain does.
    for n in range(count):
        row += GOLDEN
        word = scramble(row)
        if floating is float:
            radius[n] = (<float><int32_t>(word >> 33) + <float>0.5) * <float>(1.0 / 2147483648.0)
        else:
            radius[n] = double_of_bits((word >> 24 << 12) | 0x3FF0000000000800ULL) - 1
        turns[n] = <floating><int32_t>(word & 0xFFFFFF) * <floating>(1.0 / 16777216.0)
    for n in range(count):
        radius[n] = root(-variance * fast_log(radius[n]))


cdef inline void receive_row(uint64_t row, floating variance, floating* samples, Py_ssize_t count,
                             const floating* bias, const floating* per_step,
                             floating top) noexcept nogil:
    """Add noise to `count` complex samples. With `per_step`, also convert them, in units of steps."""
    cdef floating radius[CHUNK]
    cdef floating turns[CHUNK]
    cdef floating cosine, sine
    cdef Py_ssize_t first = 0, n, i, size
    while first < count:
        size = min(count - first, <Py_ssize_t>CHUNK)
        draw_polar(row + <uint64_t>first * GOLDEN, variance, radius, turns, size)
        for n in range(size):
            cos_sin_of_turns(turns[n], &cosine, &sine)
            radius[n], turns[n] = radius[n] * cosine, radius[n] * sine
        for n in range(size):
            samples[2 * (first + n)] += radius[n]
            samples[2 * (first + n) + 1] += turns[n]
        if per_step != NULL:
            for i in range(2 * first, 2 * (first + size)):
                samples[i] = cell_middle(clamp((samples[i] + bias[i]) * per_step[i], -top, top))
        first += size
