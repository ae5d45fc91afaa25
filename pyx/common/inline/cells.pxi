# The converter's exact likelihood: a Gaussian input is known to lie in the cell that was read.


cdef inline floating mills_ratio(floating x) noexcept nogil:
    """Q(x) / pdf(x) for x >= 0, to 1e-7 or 1e-10: a Chebyshev interpolant in t = 4 / (4 + x)."""
    cdef floating t = <floating>4 / (<floating>4 + x)
    cdef floating u = <floating>2 * t - <floating>1
    cdef floating p
    if floating is float:
        p = <float>-0.00098745618 + u * (<float>8.10519025e-05 + u * <float>0.000101904664)
        p = <float>0.00471324794 + u * (<float>-0.00217838308 + u * p)
        p = <float>0.242602488 + u * (<float>0.116886699 + u * (<float>0.0378471501 + u * p))
        return t * (<float>0.473304764 + u * (<float>0.380942699 + u * p))
    else:
        p = -6.049831426935271e-08
        p = 6.7165638029109655e-08 + u * (1.9920524209737776e-06 + u * p)
        p = -9.4221214321047822e-07 + u * (-1.9748606185506401e-05 + u * p)
        p = 8.3465408660288187e-05 + u * (0.00014318345816567062 + u * p)
        p = -0.0021805546481422412 + u * (-0.0010213184397163861 + u * p)
        p = 0.037847938850152446 + u * (0.0047249799267094746 + u * p)
        p = 0.24260238876266829 + u * (0.11688525290369126 + u * p)
        p = 0.47330476582712155 + u * (0.38094272738097035 + u * p)
        return t * p


cdef inline void cell_moments(floating* low, floating* high, Py_ssize_t count,
                              bint half_open) noexcept nogil:
    """Replace up to CHUNK pairs of edges by the mean of a standard normal between them, and by
    1 less its variance. `half_open` promises that one edge of each pair is far away."""
    cdef floating sign[CHUNK]
    cdef floating mass[CHUNK]  # over the density at the near edge
    cdef floating fall[CHUNK]  # of the density, from the near edge to the far one
    cdef floating near, far, width, pad, tail, inverse, first
    cdef floating narrowest = 0.02, nearest = -8, farthest = 30, end = 100
    cdef Py_ssize_t i
    for i in range(count):
        # Mirror the cell so that `near` is the edge nearer the mean, and the tail is an upper one.
        near, far = low[i], -high[i]
        sign[i] = <floating>1 if near > far else <floating>-1
        low[i], high[i] = near if near > far else far, -(near if near < far else far)
        if half_open:
            low[i] = clamp(low[i], nearest, farthest)
    for i in range(0 if half_open else count):
        # Very narrow or distant cells would cancel to noise; these limits change next to nothing.
        width = high[i] - low[i]
        pad = <floating>0.5 * (narrowest - width if narrowest > width else <floating>0)
        near = clamp(low[i], nearest, farthest) - pad
        far = (high[i] if low[i] < nearest else near + width) + pad + pad
        low[i], high[i] = near, far if far < end else end
    for i in range(count):
        mass[i] = mills_ratio(-low[i] if low[i] < 0 else low[i])
    for i in range(count):
        tail = <floating>2.5066282746310002 * fast_exp(
            <floating>0.5 * min(low[i], <floating>0) * low[i])
        mass[i], fall[i] = tail - mass[i] if low[i] < 0 else mass[i], 0
    if not half_open:
        for i in range(count):
            fall[i] = fast_exp(<floating>0.5 * (low[i] - high[i]) * (low[i] + high[i]))
        for i in range(count):
            mass[i] -= fall[i] * mills_ratio(high[i])
    for i in range(count):
        inverse = <floating>1 / mass[i]
        first = (<floating>1 - fall[i]) * inverse
        high[i] = clamp(first * first - (low[i] - high[i] * fall[i]) * inverse, <floating>0, <floating>1)
        low[i] = sign[i] * first
