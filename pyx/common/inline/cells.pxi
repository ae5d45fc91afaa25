# The converter's exact likelihood: a Gaussian input is known to lie in the cell that was read.


cdef inline double mills_ratio(double x) noexcept nogil:
    """Q(x) / pdf(x) for x >= 0, to 1e-10: a Chebyshev interpolant in t = 4 / (4 + x)."""
    cdef double t = 4 / (4 + x)
    cdef double u = 2 * t - 1
    cdef double p = -6.049831426935271e-08
    p = 6.7165638029109655e-08 + u * (1.9920524209737776e-06 + u * p)
    p = -9.4221214321047822e-07 + u * (-1.9748606185506401e-05 + u * p)
    p = 8.3465408660288187e-05 + u * (0.00014318345816567062 + u * p)
    p = -0.0021805546481422412 + u * (-0.0010213184397163861 + u * p)
    p = 0.037847938850152446 + u * (0.0047249799267094746 + u * p)
    p = 0.24260238876266829 + u * (0.11688525290369126 + u * p)
    p = 0.47330476582712155 + u * (0.38094272738097035 + u * p)
    return t * p


cdef inline void cell_score(double low, double high, double mean, double variance,
                            double* slope, double* curvature) noexcept nogil:
    """First and negated second derivative, in `mean`, of log P(low < N(mean, variance) < high)."""
    cdef double scale = 1 / sqrt(variance)
    cdef double a = (low - mean) * scale, b = (high - mean) * scale
    cdef double sign = -1 if a + b < 0 else 1
    # Mirror the cell so that `near` is the edge nearer the mean, and the tail is an upper one.
    cdef double near = -b if sign < 0 else a, far = -a if sign < 0 else b
    # Very narrow and very distant cells would cancel to noise; these limits change next to nothing.
    cdef double pad = max(0.01 - 0.5 * (far - near), 0.0), excess = max(near - 30, 0.0)
    near, far = max(near - excess - pad, -8.0), min(far - excess + pad, 100.0)
    cdef double fall = fast_exp(0.5 * (near - far) * (near + far))
    cdef double tail = mills_ratio(fabs(near))
    cdef double whole = 2.5066282746310002 * fast_exp(0.5 * near * near)
    cdef double inverse = 1 / ((whole - tail if near < 0 else tail) - fall * mills_ratio(far))
    cdef double first = (1 - fall) * inverse
    slope[0] = sign * first * scale
    curvature[0] = clamp(first * first - (near - far * fall) * inverse, 0.0, 1.0) * scale * scale
