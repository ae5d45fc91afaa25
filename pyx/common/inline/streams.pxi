# Random numbers addressed by (key, time, column), so that no result depends on the block size.
# SplitMix64's output function turns the time into a row's key. Symbols apply it again for the
# column. Noise mixes the column in with 32-bit products, since AVX2 has no wider ones.

cdef extern from *:
    const uint64_t GOLDEN "0x9E3779B97F4A7C15ULL"
    const uint32_t GOLDEN_32 "0x9E3779B9U"
    const uint32_t MIX_1 "0x21F0AAADU"
    const uint32_t MIX_2 "0x735A2D97U"
    const uint32_t MIX_3 "0x846CA68BU"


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


cdef inline void draw_words(uint64_t row, Py_ssize_t column, uint32_t* first, uint32_t* second,
                            Py_ssize_t count) noexcept nogil:
    """Two words for each column. Each pair is a one-to-one function of the row's key."""
    cdef uint32_t low = <uint32_t>row, high = <uint32_t>(row >> 32), word
    cdef uint32_t counter = low + <uint32_t>column * GOLDEN_32
    cdef Py_ssize_t n
    for n in range(count):
        counter += GOLDEN_32
        word = (counter ^ (counter >> 16)) * MIX_1
        word = (word ^ (word >> 15) ^ high) * MIX_2
        word ^= word >> 15
        first[n] = word
        word = (word ^ low) * MIX_3
        second[n] = word ^ (word >> 16)


cdef inline void normals_of(const uint32_t* first, const uint32_t* second, float* out,
                            Py_ssize_t count) noexcept nogil:
    """Up to CHUNK complex normals of unit variance, by Box and Muller's method.

    The radius takes 31 bits of the first word and 9 low ones of the second, which lengthen its
    tail. The second word gives an angle on half a circle, and the first one's last bit the half.
    """
    cdef float power[CHUNK]
    cdef float offset[CHUNK]
    cdef float radius, t, z, sine, cosine
    cdef uint32_t bits
    cdef Py_ssize_t n
    # Short loops overlap their iterations better than one long chain does.
    for n in range(count):  # a uniform number, as (1 + offset) 2**power with the offset near 0
        t = <float><int32_t>(second[n] & 1023 | 1) * <float>(1.0 / 1024)
        bits = bits_of_float(<float><int32_t>(first[n] >> 1) + t) - <uint32_t>0x4EB504F3
        power[n] = <float>(<int32_t>bits >> 23)
        offset[n] = float_of_bits((bits & <uint32_t>0x007FFFFF) + <uint32_t>0x3F3504F3) - <float>1
    for n in range(count):  # its negated logarithm, to 2e-7
        t = offset[n]
        z = <float>0.172782061 + t * (<float>-0.161262479 + t * <float>0.0989535074)
        z = <float>-0.33334606 + t * (<float>0.24968907 + t * (<float>-0.199133479 + t * z))
        z = <float>-0.999999968 + t * (<float>0.500003751 + t * z)
        power[n] = t * z - <float>0.693147181 * power[n]
    for n in range(count):
        radius = float_of_bits(bits_of_float(sqrtf(power[n])) ^ (first[n] << 31))
        t = <float><int32_t>second[n] * <float>(2.0**-31)  # in quarter turns
        z = t * t
        sine = <float>0.0796899183 + z * (<float>-0.00467414384 + z * <float>0.000151671704)
        sine = t * (<float>1.57079632 + z * (<float>-0.64596376 + z * sine))
        cosine = <float>0.253650674 + z * (<float>-0.0208105152 + z * <float>0.000858134467)
        cosine = <float>0.999999953 + z * (<float>-1.2336982 + z * cosine)
        out[2 * n], out[2 * n + 1] = radius * cosine, radius * sine
