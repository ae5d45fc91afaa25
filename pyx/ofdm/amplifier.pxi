# The posterior of an amplifier's input u = r exp(j phi), sample by sample.
#
# With Gaussian evidence (a, v) on u and (b, w) on d = c(r) exp(j phi), the phase integrates to
# I0(2 |s|), where s = r a / v + conj(c(r)) b / w, and E[exp(j phi) | r] = I1 / I0 * s / |s|.
# That leaves one sum over the radius r.

cdef enum:
    NODES = 32

cdef extern from *:
    const double REACH "5.5"  # standard deviations of the input that the nodes cover on each side


cdef inline void bessel(double x, double* scaled, double* ratio) noexcept nogil:
    """I0(x) exp(-x) and I1(x) / I0(x), from Chebyshev interpolants in t = 4 / (4 + x)."""
    cdef double t = 4 / (4 + x)
    cdef double u = 2 * t - 1
    cdef double p = 0.003379512842063075 + u * (0.003394929995950709 - u * 0.0009134127613833698)
    p = -0.0051003320782586565 + u * (-0.016649929271803407 + u * p)
    p = 0.007337638337238537 + u * (0.03950093439279101 + u * p)
    p = -0.03305206000943926 + u * (-0.06736321832185486 + u * p)
    p = 0.1703331064171544 + u * (0.08945869371564956 + u * p)
    p = 0.1650061428914743 + u * (0.1786737789807356 + u * p)
    p = 0.2927449244322492 + u * (0.17324934145487902 + u * p)
    scaled[0] = p * sqrt(t)
    # The ratio's distance from 1 is the phase's variance, so that is what is interpolated.
    p = 0.428056160002719 + u * (0.05647540996136134 - u * 0.0822163793714329)
    p = -0.9876506414707285 + u * (-0.18300389850595974 + u * p)
    p = 1.2962821723391647 + u * (0.12424418976611382 + u * p)
    p = -0.9482079056298849 + u * (0.2980203052849641 + u * p)
    p = 0.12989310686782046 + u * (-0.691323298552873 + u * p)
    p = 0.4533873761742563 + u * (0.4909499002734556 + u * p)
    p = 0.2729547779508993 + u * (0.3421402858168955 + u * p)
    ratio[0] = 1 - p * t


cdef struct Nodes:
    double radius[NODES]
    double curve_real[NODES]
    double curve_imag[NODES]
    double phasor_real[NODES]
    double phasor_imag[NODES]
    double exponent[NODES]
    double weight[NODES]


cdef inline double node_sum(const double* left, const double* right) noexcept nogil:
    cdef double lanes[8]
    cdef Py_ssize_t i
    for i in range(8):
        lanes[i] = (left[i] * right[i] + left[i + 8] * right[i + 8]
                    + left[i + 16] * right[i + 16] + left[i + 24] * right[i + 24])
    for i in range(4):
        lanes[i] += lanes[i + 4]
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


def amplifier_posterior(const double[:, ::1] a, const double[::1] v, const double[:, ::1] b,
                        const double[::1] w, const double[::1] slope, const double[::1] gain,
                        double gain_step, double[:, ::1] mean_u, double[:, ::1] mean_d,
                        double[:, ::1] moments):
    """Posterior means of u and of d = (gain(|u|) - slope) u, for rows of complex samples.

    `gain` is tabulated every `gain_step` from 0, and holds its last value beyond the table. Each
    row of `moments` gets the means over its samples of var(u), var(d) and the complex cov(d, u).
    """
    cdef Nodes n
    cdef double weighted_real[NODES]
    cdef double weighted_imag[NODES]
    cdef double weighted[NODES]
    cdef double last = gain.shape[0] // 2 - 1.000001, per_step = 1 / gain_step
    cdef double ax, ay, bx, by, per_v, per_w, size, low, step, place, r, cx, cy, sx, sy, scaled, ratio
    cdef double best, total, ux, uy, dx, dy, reach
    cdef Py_ssize_t row, t, i, count = a.shape[1] // 2
    cdef int32_t j
    with nogil:
        for row in range(a.shape[0]):
            per_v, per_w, reach = 1 / v[row], 1 / w[row], REACH * sqrt(0.5 * v[row])
            for i in range(4):
                moments[row, i] = 0
            for t in range(count):
                ax, ay, bx, by = a[row, 2 * t], a[row, 2 * t + 1], b[row, 2 * t], b[row, 2 * t + 1]
                size = sqrt(ax * ax + ay * ay)
                low = max(size - reach, 0.0)
                step = (size + reach - low) / NODES
                for i in range(NODES):
                    r = low + step * (<int32_t>i + 0.5)
                    place = min(r * per_step, last)
                    j = <int32_t>place
                    place -= j
                    n.radius[i] = r
                    n.curve_real[i] = r * (gain[2 * j] + place * (gain[2 * j + 2] - gain[2 * j])
                                           - slope[2 * row])
                    n.curve_imag[i] = r * (gain[2 * j + 1] + place * (gain[2 * j + 3] - gain[2 * j + 1])
                                           - slope[2 * row + 1])
                for i in range(NODES):
                    r, cx, cy = n.radius[i], n.curve_real[i], n.curve_imag[i]
                    sx = r * ax * per_v + (cx * bx + cy * by) * per_w
                    sy = r * ay * per_v + (cx * by - cy * bx) * per_w
                    size = sqrt(sx * sx + sy * sy) + 1e-30
                    bessel(2 * size, &scaled, &ratio)
                    ratio /= size
                    n.phasor_real[i], n.phasor_imag[i] = ratio * sx, ratio * sy
                    n.exponent[i] = 2 * size - r * r * per_v - (cx * cx + cy * cy) * per_w
                    n.weight[i] = r * scaled
                best = n.exponent[0]
                for i in range(NODES):
                    best = max(best, n.exponent[i])
                for i in range(NODES):
                    n.exponent[i] = fast_exp(n.exponent[i] - best)
                total = 1 / node_sum(n.weight, n.exponent)
                for i in range(NODES):
                    r = n.weight[i] * n.exponent[i] * total
                    weighted[i] = r * n.radius[i]
                    weighted_real[i], weighted_imag[i] = r * n.curve_real[i], r * n.curve_imag[i]
                ux, uy = node_sum(weighted, n.phasor_real), node_sum(weighted, n.phasor_imag)
                dx = node_sum(weighted_real, n.phasor_real) - node_sum(weighted_imag, n.phasor_imag)
                dy = node_sum(weighted_real, n.phasor_imag) + node_sum(weighted_imag, n.phasor_real)
                mean_u[row, 2 * t], mean_u[row, 2 * t + 1] = ux, uy
                mean_d[row, 2 * t], mean_d[row, 2 * t + 1] = dx, dy
                moments[row, 0] += node_sum(weighted, n.radius) - ux * ux - uy * uy
                moments[row, 1] += (node_sum(weighted_real, n.curve_real)
                                    + node_sum(weighted_imag, n.curve_imag) - dx * dx - dy * dy)
                moments[row, 2] += node_sum(weighted_real, n.radius) - dx * ux - dy * uy
                moments[row, 3] += node_sum(weighted_imag, n.radius) - dy * ux + dx * uy
            for i in range(4):
                moments[row, i] /= count
