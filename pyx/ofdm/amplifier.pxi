# The posterior of an amplifier's input u = r exp(j phi), sample by sample.
#
# With Gaussian evidence (a, v) on u and (b, w) on d = c(r) exp(j phi), the phase integrates to
# I0(2 |s|), where s = r a / v + conj(c(r)) b / w, and E[exp(j phi) | r] = I1 / I0 * s / |s|.
# That leaves one sum over the radius r. It is taken in single precision, so each sample is first
# turned to make a real, and all that is summed is a small difference from the values at a.

cdef enum:
    MOST_NODES = 32
    SAMPLES = 32  # that are worked on together
    SERIES = 16  # terms of the gain's Chebyshev series

cdef extern from *:
    const float REACH "5.5f"  # standard deviations of the input that the nodes cover on each side


cdef inline void bessel(float x, float* scaled, float* shortfall) noexcept nogil:
    """I0(x) exp(-x) and 1 - I1(x) / I0(x), from Chebyshev interpolants in t = 4 / (4 + x)."""
    cdef float t = <float>4 / (<float>4 + x)
    cdef float u = <float>2 * t - <float>1
    cdef float p = <float>0.0033795128 + u * (<float>0.0033949300 - u * <float>0.00091341276)
    p = <float>-0.0051003321 + u * (<float>-0.016649929 + u * p)
    p = <float>0.0073376383 + u * (<float>0.039500934 + u * p)
    p = <float>-0.033052060 + u * (<float>-0.067363218 + u * p)
    p = <float>0.17033311 + u * (<float>0.089458694 + u * p)
    p = <float>0.16500614 + u * (<float>0.17867378 + u * p)
    p = <float>0.29274492 + u * (<float>0.17324934 + u * p)
    scaled[0] = p * sqrtf(t)
    p = <float>0.42805616 + u * (<float>0.056475410 - u * <float>0.082216379)
    p = <float>-0.98765064 + u * (<float>-0.18300390 + u * p)
    p = <float>1.2962822 + u * (<float>0.12424419 + u * p)
    p = <float>-0.94820791 + u * (<float>0.29802031 + u * p)
    p = <float>0.12989311 + u * (<float>-0.69132330 + u * p)
    p = <float>0.45338738 + u * (<float>0.49094990 + u * p)
    p = <float>0.27295478 + u * (<float>0.34214029 + u * p)
    shortfall[0] = p * t


cdef struct Ring:  # one radius for each sample
    float radius[SAMPLES]
    float curve_x[SAMPLES]
    float curve_y[SAMPLES]
    float along[SAMPLES]  # the mean of exp(j phi) is 1 - along + j across
    float across[SAMPLES]
    float spread[SAMPLES]  # its variance
    float exponent[SAMPLES]
    float weight[SAMPLES]


cdef inline void curve_at(Ring* ring, const float* series, float top) noexcept nogil:
    """c(r), by Clenshaw's recurrence."""
    cdef float twice[SAMPLES]
    cdef float last[4][SAMPLES]
    cdef float scale = <float>4 / top
    cdef Py_ssize_t i, term
    for i in range(SAMPLES):
        twice[i] = scale * min(ring.radius[i], top) - <float>2
        last[0][i] = last[1][i] = last[2][i] = last[3][i] = 0
    for term in range(SERIES // 2):
        for i in range(SAMPLES):
            last[0][i] = series[2 * SERIES - 4 * term - 2] - last[0][i] + twice[i] * last[2][i]
            last[1][i] = series[2 * SERIES - 4 * term - 1] - last[1][i] + twice[i] * last[3][i]
            last[2][i] = series[2 * SERIES - 4 * term - 4] - last[2][i] + twice[i] * last[0][i]
            last[3][i] = series[2 * SERIES - 4 * term - 3] - last[3][i] + twice[i] * last[1][i]
    for i in range(SAMPLES):
        ring.curve_x[i] = ring.radius[i] * (last[2][i] - <float>0.5 * twice[i] * last[0][i])
        ring.curve_y[i] = ring.radius[i] * (last[3][i] - <float>0.5 * twice[i] * last[1][i])


cdef inline void weigh(Ring* ring, const Ring* centre, const float* bx, const float* by,
                       float per_v, float per_w) noexcept nogil:
    cdef float r, cx, cy, sx, sy, size, per_size, excess, scaled, shortfall
    cdef Py_ssize_t i
    for i in range(SAMPLES):
        r, cx, cy = ring.radius[i], ring.curve_x[i], ring.curve_y[i]
        sx = r * centre.radius[i] * per_v + (cx * bx[i] + cy * by[i]) * per_w
        sy = (cx * by[i] - cy * bx[i]) * per_w
        size = sqrtf(sx * sx + sy * sy) + <float>1e-15
        per_size = <float>1 / size
        excess = sy * sy / (size + fabsf(sx)) + (fabsf(sx) - sx)  # |s| - Re s, without cancelling
        bessel(<float>2 * size, &scaled, &shortfall)
        ring.along[i] = shortfall + (<float>1 - shortfall) * excess * per_size
        ring.across[i] = (<float>1 - shortfall) * sy * per_size
        ring.spread[i] = shortfall * (<float>2 - shortfall)
        ring.weight[i] = r * scaled
        r, cx, cy = r - centre.radius[i], cx - bx[i], cy - by[i]
        ring.exponent[i] = <float>2 * excess - r * r * per_v - (cx * cx + cy * cy) * per_w


cdef inline void add_moments(const Ring* ring, const Ring* centre, const float* best,
                             float[SAMPLES]* sums) noexcept nogil:
    """Of 1, u, d, |u|^2, |d|^2 and d conj(u), with u and d taken about the centre's."""
    cdef float r, cx, cy, ux, uy, dx, dy, weight
    cdef Py_ssize_t i
    for i in range(SAMPLES):
        r, cx, cy = ring.radius[i], ring.curve_x[i], ring.curve_y[i]
        weight = ring.weight[i] * fast_exp(ring.exponent[i] - best[i])
        ux, uy = (r - centre.radius[i]) - r * ring.along[i], r * ring.across[i]
        dx = (cx - centre.curve_x[i]) - (cx * ring.along[i] + cy * ring.across[i])
        dy = (cy - centre.curve_y[i]) - (cy * ring.along[i] - cx * ring.across[i])
        sums[0][i] += weight
        sums[1][i] += weight * ux
        sums[2][i] += weight * uy
        sums[3][i] += weight * dx
        sums[4][i] += weight * dy
        sums[5][i] += weight * (ux * ux + uy * uy + r * r * ring.spread[i])
        sums[6][i] += weight * (dx * dx + dy * dy + (cx * cx + cy * cy) * ring.spread[i])
        sums[7][i] += weight * (dx * ux + dy * uy + cx * r * ring.spread[i])
        sums[8][i] += weight * (dy * ux - dx * uy + cy * r * ring.spread[i])


def amplifier_posterior(const double[:, ::1] a, const double[::1] v, const double[:, ::1] b,
                        const double[::1] w, const float[:, ::1] series, float top,
                        const int64_t[::1] nodes, double[:, ::1] mean_u, double[:, ::1] mean_d,
                        double[:, ::1] moments):
    """Posterior means of u and of d = gain(|u|) u, for rows of complex samples.

    A row's gain is a complex Chebyshev `series` for r from 0 to `top`, and holds its last value
    beyond. Each row of `moments` gets the means over its samples of var(u), var(d) and the
    complex cov(d, u).
    """
    cdef Ring rings[MOST_NODES]
    cdef Ring centre
    cdef float bx[SAMPLES]
    cdef float by[SAMPLES]
    cdef float best[SAMPLES]
    cdef float sums[9][SAMPLES]
    cdef double turn[2][SAMPLES]
    cdef double totals[4][SAMPLES]
    cdef double x, y, size, ux, uy, dx, dy
    cdef float reach, low, place
    cdef Py_ssize_t row, first, used, node, i, j, count = a.shape[1] // 2
    with nogil:
        for row in range(a.shape[0]):
            reach, first = REACH * sqrt(0.5 * v[row]), 0
            memset(totals, 0, sizeof(totals))
            while first < count:
                used = min(count - first, <Py_ssize_t>SAMPLES)
                for i in range(used, SAMPLES):
                    centre.radius[i] = bx[i] = by[i] = 0
                for i in range(used):
                    x, y = a[row, 2 * (first + i)] + 1e-30, a[row, 2 * (first + i) + 1]
                    size = sqrt(x * x + y * y)
                    centre.radius[i], turn[0][i], turn[1][i] = size, x / size, y / size
                    x, y = b[row, 2 * (first + i)], b[row, 2 * (first + i) + 1]
                    bx[i], by[i] = x * turn[0][i] + y * turn[1][i], y * turn[0][i] - x * turn[1][i]
                curve_at(&centre, &series[row, 0], top)
                for node in range(nodes[row]):
                    place = (node + 0.5) / nodes[row]
                    for i in range(SAMPLES):
                        low = min(centre.radius[i], reach)
                        rings[node].radius[i] = centre.radius[i] + (place * (low + reach) - low)
                    curve_at(&rings[node], &series[row, 0], top)
                    weigh(&rings[node], &centre, bx, by, 1 / v[row], 1 / w[row])
                memcpy(best, rings[0].exponent, sizeof(best))
                for node in range(nodes[row]):
                    for i in range(SAMPLES):
                        best[i] = max(best[i], rings[node].exponent[i])
                memset(sums, 0, sizeof(sums))
                for node in range(nodes[row]):
                    add_moments(&rings[node], &centre, best, sums)
                for i in range(used):
                    size = 1 / <double>sums[0][i]
                    ux, uy = size * sums[1][i], size * sums[2][i]
                    dx, dy = size * sums[3][i], size * sums[4][i]
                    totals[0][i] += size * sums[5][i] - ux * ux - uy * uy
                    totals[1][i] += size * sums[6][i] - dx * dx - dy * dy
                    totals[2][i] += size * sums[7][i] - dx * ux - dy * uy
                    totals[3][i] += size * sums[8][i] - dy * ux + dx * uy
                    x, y, j = turn[0][i], turn[1][i], 2 * (first + i)
                    dx, dy = dx + centre.curve_x[i], dy + centre.curve_y[i]
                    mean_u[row, j] = a[row, j] + ux * x - uy * y
                    mean_u[row, j + 1] = a[row, j + 1] + ux * y + uy * x
                    mean_d[row, j], mean_d[row, j + 1] = dx * x - dy * y, dx * y + dy * x
                first += used
            for j in range(4):
                size = 0
                for i in range(SAMPLES):
                    size += totals[j][i]
                moments[row, j] = size / count
