# Branch-free exp, log, sine and cosine. A call into libm would keep its loop scalar.

from cython cimport floating
from libc.math cimport INFINITY, fabs, sqrt, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    CHUNK = 256  # values that a multi-pass loop keeps on the stack


cdef inline uint64_t bits_of_double(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double double_of_bits(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline uint32_t bits_of_float(float value) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &value, 4)
    return bits


cdef inline float float_of_bits(uint32_t bits) noexcept nogil:
    cdef float value
    memcpy(&value, &bits, 4)
    return value


cdef inline floating root(floating value) noexcept nogil:
    if floating is float:
        return sqrtf(value)
    else:
        return sqrt(value)


cdef inline floating nearest_integer(floating value) noexcept nogil:
    """Valid below 2**22 (float) or 2**51 (double). Unlike rint, it vectorises on SSE2."""
    cdef floating shift = 12582912.0 if floating is float else 6755399441055744.0
    return (value + shift) - shift


cdef inline floating clamp(floating value, floating low, floating high) noexcept nogil:
    value = high if value > high else value
    return low if value < low else value


cdef inline floating fast_exp(floating x) noexcept nogil:
    """exp(x) for x up to 88 (float) or 709 (double); 0 where the result would be subnormal."""
    cdef floating shifted, n, r, p
    if floating is float:
        shifted = x * <float>1.4426950408889634 + <float>12582912.0
        n = shifted - <float>12582912.0
        r = (x - n * <float>0.693359375) + n * <float>2.1219444005469057e-4
        p = <float>(1.0 / 720) + r * <float>(1.0 / 5040)
        p = <float>(1.0 / 24) + r * (<float>(1.0 / 120) + r * p)
        p = <float>1 + r * (<float>1 + r * (<float>0.5 + r * (<float>(1.0 / 6) + r * p)))
        p *= float_of_bits((bits_of_float(shifted) + 127) << 23)
        return <float>0 if x < <float>-86 else p
    else:
        shifted = x * 1.4426950408889634 + 6755399441055744.0
        n = shifted - 6755399441055744.0
        r = (x - n * 0.6931471803691238) - n * 1.9082149292705877e-10
        p = 1.0 / 39916800 + r * (1.0 / 479001600 + r * (1.0 / 6227020800.0))
        p = 1.0 / 40320 + r * (1.0 / 362880 + r * (1.0 / 3628800 + r * p))
        p = 1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040 + r * p))
        p = 1 + r * (1 + r * (0.5 + r * (1.0 / 6 + r * (1.0 / 24 + r * p))))
        p *= double_of_bits((bits_of_double(shifted) + 1023) << 52)
        return 0.0 if x < -707 else p


cdef inline floating fast_log(floating x) noexcept nogil:
    """log(x) for positive, normal x, as e log 2 + 2 atanh(s) with the mantissa near 1."""
    cdef floating e, m, s, z, p
    cdef uint32_t narrow
    cdef uint64_t wide
    if floating is float:
        narrow = bits_of_float(x) + <uint32_t>0x004AFB0D  # moves the split from 1 to sqrt(1/2)
        e = <float>(<int32_t>(narrow >> 23) - 127)
        m = float_of_bits((narrow & <uint32_t>0x007FFFFF) + <uint32_t>0x3F3504F3)
        s = (m - <float>1) / (m + <float>1)
        z = s * s
        p = <float>0.4 + z * (<float>(2.0 / 7) + z * <float>(2.0 / 9))
        return e * <float>0.6931471805599453 + s * (<float>2 + z * (<float>(2.0 / 3) + z * p))
    else:
        wide = bits_of_double(x) + 0x00095F619980C433ULL
        e = double_of_bits((wide >> 52) | 0x4330000000000000ULL) - 4503599627371519.0
        m = double_of_bits((wide & 0x000FFFFFFFFFFFFFULL) + 0x3FE6A09E667F3BCDULL)
        s = (m - 1) / (m + 1)
        z = s * s
        p = 2.0 / 13 + z * (2.0 / 15 + z * (2.0 / 17 + z * (2.0 / 19)))
        p = 2.0 / 3 + z * (0.4 + z * (2.0 / 7 + z * (2.0 / 9 + z * (2.0 / 11 + z * p))))
        return e * 0.6931471805599453 + s * (2 + z * p)


cdef inline void cos_sin_of_turns(floating turns, floating* cosine, floating* sine) noexcept nogil:
    """cos and sin of 2 pi turns. Turns, unlike radians, reduce to one quadrant exactly."""
    cdef floating fraction = turns - nearest_integer(turns)
    cdef floating quadrant = nearest_integer(<floating>4 * fraction)
    cdef floating x = (fraction - <floating>0.25 * quadrant) * <floating>6.283185307179586
    cdef floating z = x * x
    cdef floating s, c
    if floating is float:
        s = <float>(1.0 / 362880)
        c = <float>(1.0 / 40320)
    else:
        s = 1.0 / 6227020800.0 - z * (1.0 / 1307674368000.0)
        s = 1.0 / 362880 + z * (-1.0 / 39916800 + z * s)
        c = 1.0 / 479001600 + z * (-1.0 / 87178291200.0 + z * (1.0 / 20922789888000.0))
        c = 1.0 / 40320 + z * (-1.0 / 3628800 + z * c)
    s = <floating>(-1.0 / 6) + z * (<floating>(1.0 / 120) + z * (<floating>(-1.0 / 5040) + z * s))
    s = x + x * z * s
    c = <floating>-0.5 + z * (<floating>(1.0 / 24) + z * (<floating>(-1.0 / 720) + z * c))
    c = <floating>1 + z * c
    # quadrant is -2 to 2, so the rotation by it is a pair of polynomials with values 0 and +-1.
    cdef floating size = -quadrant if quadrant < 0 else quadrant
    cdef floating along = <floating>1 - size
    cdef floating across = quadrant * (<floating>2 - size)
    cosine[0] = c * along - s * across
    sine[0] = s * along + c * across
