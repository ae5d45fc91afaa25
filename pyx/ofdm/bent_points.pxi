# How each constellation point would come out of an amplifier, among its neighbours' pulses.

cdef enum:
    MOST_POINTS = 256


cdef inline void add_bends(float other_x, float other_y, float pulse,
                           const float* x, const float* y, Py_ssize_t count, const float* bend,
                           float per_step, float last, float* out_x, float* out_y) noexcept nogil:
    """out += pulse u bend(|u|), for u = other + pulse (x + j y)."""
    cdef int32_t place[MOST_POINTS + 1]
    cdef float ux, uy, bx, by, steps
    cdef Py_ssize_t m
    for m in range(count):
        ux, uy = other_x + pulse * x[m], other_y + pulse * y[m]
        steps = sqrtf(ux * ux + uy * uy) * per_step + <float>0.5
        place[m] = 2 * <int32_t>(steps if steps < last else last)
    for m in range(count):
        ux, uy = pulse * (other_x + pulse * x[m]), pulse * (other_y + pulse * y[m])
        bx, by = bend[place[m]], bend[place[m] + 1]
        out_x[m] += ux * bx - uy * by
        out_y[m] += ux * by + uy * bx


def bent_distances(const double[:, ::1] z, const double[:, ::1] assumed, const double[:, ::1] others,
                   const double[:, ::1] pulses, const float[::1] bend, float per_step,
                   const double[:, ::1] points, double[:, ::1] out):
    """out[i, m] = |z[i] + d(assumed[i]) - points[m] - d(points[m])|^2.

    d(x) sums p u bend(|u|) over the samples n, where p = pulses[i, n] and u = others[i, n] + p x.
    `bend` is a complex table with `per_step` entries to a unit of amplitude.
    """
    cdef float x[MOST_POINTS + 1]
    cdef float y[MOST_POINTS + 1]
    cdef float dx[MOST_POINTS + 1]
    cdef float dy[MOST_POINTS + 1]
    cdef double gap_x, gap_y, seen_x, seen_y
    cdef Py_ssize_t i, m, n, order = points.shape[0]
    with nogil:
        for m in range(order):
            x[m], y[m] = points[m, 0], points[m, 1]
        for i in range(z.shape[0]):
            x[order], y[order] = assumed[i, 0], assumed[i, 1]
            for m in range(order + 1):
                dx[m] = dy[m] = 0
            for n in range(pulses.shape[1]):
                add_bends(others[i, 2 * n], others[i, 2 * n + 1], pulses[i, n], x, y,
                          order + 1, &bend[0], per_step, bend.shape[0] // 2 - 1, dx, dy)
            seen_x, seen_y = z[i, 0] + dx[order], z[i, 1] + dy[order]
            for m in range(order):
                gap_x, gap_y = seen_x - points[m, 0] - dx[m], seen_y - points[m, 1] - dy[m]
                out[i, m] = gap_x * gap_x + gap_y * gap_y
