# Recursive least squares on a factored state, by Gentleman's square-root-free Givens rotations.
#
# The weighted Gram matrix, the inverse of the textbook's P, is U' diag(d) U with U unit upper
# triangular. Row i of `factor` holds U's row i, then the targets' part Z; the weights are U^-1 Z.
# Entries on and left of the diagonal are scratch, so that every loop starts on a whole vector.

cdef extern from *:
    ctypedef double* unaliased "double* __restrict"

cdef struct Rotation:
    double pivot
    double keep
    double take


cdef inline double plan_rotations(const double* block, Py_ssize_t width, Py_ssize_t rows,
                                  const double* sample, double* d, double variance,
                                  double forgetting, double least, Rotation* turns) noexcept nogil:
    """Fill turns[4 * r] for up to eight rows, from their own columns, and update d.

    `variance` is the inverse of the sample's weight. It grows by sums, so the divisions for all
    rows can run side by side. Returns its new value.
    """
    cdef double pivot[8]
    cdef double faded[8]
    cdef double share[8]
    cdef double inverse[9]
    cdef Py_ssize_t r, j
    for r in range(rows):
        pivot[r] = sample[r]
        for j in range(r):
            pivot[r] -= pivot[j] * block[j * width + r]
    for r in range(rows):
        faded[r] = max(forgetting * d[r], least)
        share[r] = pivot[r] / faded[r]
    inverse[0] = variance
    for r in range(rows):
        inverse[r + 1] = inverse[r] + share[r] * pivot[r]
        turns[4 * r].keep = inverse[r]
    variance = inverse[rows]
    for r in range(rows + 1):
        inverse[r] = 1 / inverse[r]
    for r in range(rows):
        d[r] = faded[r] + pivot[r] * pivot[r] * inverse[r]
        turns[4 * r].pivot, turns[4 * r].take = pivot[r], share[r] * inverse[r + 1]
        turns[4 * r].keep *= inverse[r + 1]
    return variance


cdef inline double rotated(double entry, double* sample, Rotation turn) noexcept nogil:
    cdef double before = sample[0]
    sample[0] = before - turn.pivot * entry
    return turn.keep * entry + turn.take * before


cdef inline double nudged(double entry, double* sample, Rotation turn) noexcept nogil:
    """The same with one product less; it would cancel if little of the entry were kept."""
    sample[0] -= turn.pivot * entry
    return entry + turn.take * sample[0]


cdef inline void rotate_row(unaliased row, unaliased sample, Rotation turn,
                            Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        row[j] = rotated(row[j], sample + j, turn)


# Stores limit the speed, so the next two loops keep samples in registers over four rows.
# turns[4 * r + m] belongs to row r and sample m.

cdef inline void rotate_rows(unaliased r0, unaliased r1, unaliased r2, unaliased r3,
                             unaliased sample, const Rotation* turns, Py_ssize_t count) noexcept nogil:
    cdef Rotation t0 = turns[0], t1 = turns[4], t2 = turns[8], t3 = turns[12]
    cdef Py_ssize_t j
    cdef double x
    for j in range(count):
        x = sample[j]
        r0[j] = rotated(r0[j], &x, t0)
        r1[j] = rotated(r1[j], &x, t1)
        r2[j] = rotated(r2[j], &x, t2)
        r3[j] = rotated(r3[j], &x, t3)
        sample[j] = x


cdef inline double nudged_by_four(double entry, double* x, const Rotation* turns) noexcept nogil:
    entry = nudged(nudged(entry, x, turns[0]), x + 1, turns[1])
    return nudged(nudged(entry, x + 2, turns[2]), x + 3, turns[3])


cdef void nudge_rows(unaliased r0, unaliased r1, unaliased r2, unaliased r3, unaliased a, unaliased b,
                     unaliased c, unaliased d, const Rotation* turns, Py_ssize_t count) noexcept nogil:
    cdef Rotation own[16]
    cdef double x[4]
    cdef Py_ssize_t j
    memcpy(own, turns, sizeof(own))
    for j in range(count):
        x[0], x[1], x[2], x[3] = a[j], b[j], c[j], d[j]
        r0[j] = nudged_by_four(r0[j], x, own)
        r1[j] = nudged_by_four(r1[j], x, own + 4)
        r2[j] = nudged_by_four(r2[j], x, own + 8)
        r3[j] = nudged_by_four(r3[j], x, own + 12)
        a[j], b[j], c[j], d[j] = x[0], x[1], x[2], x[3]


cdef inline void absorb_batch(double* factor, double* d, Py_ssize_t count, Py_ssize_t width,
                              double* samples, Py_ssize_t batch, double forgetting,
                              double least, Py_ssize_t first) noexcept nogil:
    """One or four samples that are zero before column `first`, through eight rows at a time."""
    cdef double variance[4]
    cdef Rotation turns[32]
    cdef Py_ssize_t rows, r, m, rest
    cdef double least_kept
    cdef double* row
    cdef double* x
    for m in range(4):
        variance[m] = 1
    while first < count:
        rows, least_kept, x = count - first, 1, samples + first
        row = factor + first * width + first
        if rows < 8:
            for m in range(batch):
                plan_rotations(row, width, rows, x + m * width, d + first, variance[m], forgetting,
                               least, turns)
                for r in range(rows):
                    rotate_row(row + r * width, x + m * width, turns[4 * r], width - first)
            return
        for m in range(batch):
            variance[m] = plan_rotations(row, width, 8, x + m * width, d + first, variance[m],
                                         forgetting, least, turns + m)
            rotate_rows(row, row + width, row + 2 * width, row + 3 * width, x + m * width, turns + m, 8)
            rotate_rows(row + 4 * width, row + 5 * width, row + 6 * width, row + 7 * width,
                        x + m * width, turns + 16 + m, 8)
            for r in range(8):
                least_kept = min(least_kept, turns[4 * r + m].keep)
        x, rest = x + 8, width - first - 8
        for r in range(0, 8, 4):
            row = factor + (first + r) * width + first + 8
            if batch == 4 and least_kept > 0.1:
                nudge_rows(row, row + width, row + 2 * width, row + 3 * width,
                           x, x + width, x + 2 * width, x + 3 * width, turns + 4 * r, rest)
            else:
                for m in range(batch):
                    rotate_rows(row, row + width, row + 2 * width, row + 3 * width, x + m * width,
                                turns + 4 * r + m, rest)
        first += 8


cdef inline void load_sample(double* sample, Py_ssize_t width, const double* features,
                             Py_ssize_t count, const double* targets, Py_ssize_t outputs) noexcept nogil:
    cdef Py_ssize_t j
    memcpy(sample, features, 8 * count)
    memcpy(sample + count, targets, 8 * outputs)
    for j in range(count + outputs, width):
        sample[j] = 0


def absorb_rows(double[:, ::1] factor, double[::1] d, const double[:, ::1] features,
                const double[:, ::1] targets, double forgetting, double least,
                double[:, ::1] work, double[::1] squared_errors, double error_memory):
    """Update by each row in turn. `work` is (4, width) scratch.

    What is left of a sample's targets after the rotations is its a-priori error, whose square
    is averaged into `squared_errors`.
    """
    cdef Py_ssize_t count = factor.shape[0], width = factor.shape[1], outputs = targets.shape[1]
    cdef Py_ssize_t t = 0, batch, m, i
    with nogil:
        while t < features.shape[0]:
            batch = 4 if features.shape[0] - t >= 4 else 1
            for m in range(batch):
                load_sample(&work[m, 0], width, &features[t + m, 0], count, &targets[t + m, 0], outputs)
            absorb_batch(&factor[0, 0], &d[0], count, width, &work[0, 0], batch, forgetting, least, 0)
            for m in range(batch):
                for i in range(outputs):
                    squared_errors[i] += (1 - error_memory) * (
                        work[m, count + i] * work[m, count + i] - squared_errors[i])
            t += batch


def add_ridge(double[:, ::1] factor, double[::1] d, double ridge, double least, double[:, ::1] work):
    """Add `ridge` to the Gram matrix's diagonal, as one sample for each feature."""
    cdef Py_ssize_t count = factor.shape[0], width = factor.shape[1], i = 0, batch, m
    with nogil:
        while i < count:
            batch = 4 if count - i >= 4 else 1
            memset(&work[0, 0], 0, 8 * batch * width)
            for m in range(batch):
                work[m, i + m] = sqrt(ridge)
            absorb_batch(&factor[0, 0], &d[0], count, width, &work[0, 0], batch, 1, least, i // 8 * 8)
            i += batch


def substitute_rows(const double[:, ::1] factor, double[:, ::1] samples):
    """Subtract the prediction from each sample's target part, without forming the weights."""
    cdef Py_ssize_t t, i, j
    cdef double pivot
    with nogil:
        for t in range(samples.shape[0]):
            for i in range(factor.shape[0]):
                pivot = samples[t, i]
                for j in range((i + 1) & ~7, factor.shape[1]):
                    samples[t, j] -= pivot * factor[i, j]
