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


cdef inline Rotation rotation(double pivot, double* d, double* weight, double forgetting,
                              double floor) noexcept nogil:
    cdef double faded = forgetting * d[0]
    faded = floor if faded < floor else faded
    d[0] = faded + weight[0] * pivot * pivot
    cdef Rotation turn
    cdef double inverse = 1 / d[0]
    turn.pivot, turn.keep, turn.take = pivot, faded * inverse, weight[0] * pivot * inverse
    weight[0] *= turn.keep
    return turn


cdef inline double rotated(double entry, double* sample, Rotation turn) noexcept nogil:
    cdef double before = sample[0]
    sample[0] = before - turn.pivot * entry
    return turn.keep * entry + turn.take * before


cdef inline void rotate_one(unaliased row, unaliased sample, Rotation turn,
                            Py_ssize_t first, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(first, width):
        row[j] = rotated(row[j], sample + j, turn)


cdef inline void rotate_four(unaliased row, unaliased a, unaliased b, unaliased c, unaliased d,
                             Rotation* turns, Py_ssize_t first, Py_ssize_t width) noexcept nogil:
    """Four samples in one pass over the factor, which is too large for the nearest caches."""
    cdef Rotation ta = turns[0], tb = turns[1], tc = turns[2], td = turns[3]
    cdef Py_ssize_t j
    for j in range(first, width):
        row[j] = rotated(rotated(rotated(rotated(row[j], a + j, ta), b + j, tb), c + j, tc), d + j, td)


cdef inline void load_sample(double* sample, Py_ssize_t width, const double* features,
                             Py_ssize_t count, const double* targets, Py_ssize_t outputs) noexcept nogil:
    cdef Py_ssize_t j
    memcpy(sample, features, 8 * count)
    memcpy(sample + count, targets, 8 * outputs)
    for j in range(count + outputs, width):
        sample[j] = 0


def absorb_rows(double[:, ::1] factor, double[::1] d, const double[:, ::1] features,
                const double[:, ::1] targets, double forgetting, double floor,
                double[:, ::1] work, double[::1] squared_errors, double error_memory):
    """Update by each row in turn. `work` is (4, width) scratch.

    What is left of a sample's targets after the rotations is its a-priori error, whose square
    is averaged into `squared_errors`.
    """
    cdef Py_ssize_t count = factor.shape[0], width = factor.shape[1], outputs = targets.shape[1]
    cdef Py_ssize_t t = 0, batch, m, i
    cdef double weight[4]
    cdef Rotation turns[4]
    with nogil:
        while t < features.shape[0]:
            batch = 4 if features.shape[0] - t >= 4 else 1
            for m in range(batch):
                load_sample(&work[m, 0], width, &features[t + m, 0], count, &targets[t + m, 0], outputs)
                weight[m] = 1
            for i in range(count):
                if batch == 1:
                    turns[0] = rotation(work[0, i], &d[i], &weight[0], forgetting, floor)
                    rotate_one(&factor[i, 0], &work[0, 0], turns[0], (i + 1) & ~7, width)
                else:
                    for m in range(4):
                        turns[m] = rotation(work[m, i], &d[i], &weight[m], forgetting, floor)
                    rotate_four(&factor[i, 0], &work[0, 0], &work[1, 0], &work[2, 0], &work[3, 0],
                                turns, (i + 1) & ~7, width)
            for m in range(batch):
                for i in range(outputs):
                    squared_errors[i] += (1 - error_memory) * (
                        work[m, count + i] * work[m, count + i] - squared_errors[i])
            t += batch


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
