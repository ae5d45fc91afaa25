# Rounding to the levels of a mid-rise converter.

from libc.math cimport floor, floorf

cdef extern from *:
    """
    #if defined(__FMA__) || defined(__AVX2__)  /* MSVC defines only the second */
    #define HAS_FMA 1
    #else
    #define HAS_FMA 0
    #endif
    """
    bint HAS_FMA


cdef inline floating cell_middle(floating steps) noexcept nogil:
    """The middle of the unit cell that holds `steps`."""
    if HAS_FMA:  # such processors also round down in one vector instruction
        if floating is float:
            return floorf(steps) + <float>0.5
        else:
            return floor(steps) + 0.5
    cdef floating nearest = nearest_integer(steps)
    return nearest + (<floating>-0.5 if nearest > steps else <floating>0.5)
