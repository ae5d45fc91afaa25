# Kalman steps for one hypothesis about a track. Its state is d positions, d velocities and d
# persistent errors; tracks/motion.py gives the model.

from libc.math cimport exp, expm1
from libc.string cimport memcpy, memset

cdef enum:
    MAX_AXES = 3
    MAX_STATE = 9


cdef struct Motion:  # a row of doubles, in the order of the Python class's fields
    double speed
    double turn_time
    double white_var
    double persistent_var
    double error_time
    double outlier_chance
    double outlier_var
    double jump_chance


cdef struct Area:
    int d
    const double* variances  # of the surveyed positions, along each axis
    const double* mobility  # the share of the speed that each axis has
    double density  # of a fix that has nothing to do with the last one


cdef struct Step:
    double carry  # x += carry v
    double keep  # v *= keep
    double persist  # b *= persist
    double xx, xv, vv  # the process noise


cdef inline Step step_over(const Motion* motion, double seconds) noexcept nogil:
    cdef Step step
    cdef double turns = seconds / motion.turn_time, lost = -expm1(-turns)
    cdef double variance = motion.speed * motion.speed
    step.carry, step.keep = motion.turn_time * lost, 1 - lost
    step.persist = exp(-seconds / motion.error_time)
    step.xx = variance * motion.turn_time**2 * max(2 * (turns - lost) - lost * lost, 0.0)
    step.xv = variance * step.carry * lost
    step.vv = variance * lost * (2 - lost)
    return step


cdef inline void transition(const Step* step, int d, double* v, int stride) noexcept nogil:
    """v = F v, for a state whose entries are `stride` apart."""
    cdef int i
    for i in range(d):
        v[i * stride] += step.carry * v[(d + i) * stride]
        v[(d + i) * stride] *= step.keep
        v[(2 * d + i) * stride] *= step.persist


cdef void predict_state(
    const Step* step, const Area* area, double* mean, double* cov
) noexcept nogil:
    cdef int i, d = area.d, s = 3 * d
    cdef double share
    transition(step, d, mean, 1)
    for i in range(s):
        transition(step, d, cov + i, s)
    for i in range(s):
        transition(step, d, cov + i * s, 1)
    for i in range(d):
        share = area.mobility[i] ** 2
        cov[i * s + i] += share * step.xx
        cov[i * s + d + i] += share * step.xv
        cov[(d + i) * s + i] += share * step.xv
        cov[(d + i) * (s + 1)] += share * step.vv
        cov[(2 * d + i) * (s + 1)] += 1 - step.persist * step.persist


cdef void start_state(
    const Motion* motion, const Area* area, const double* fix, const double* root,
    double* mean, double* cov,
) noexcept nogil:
    """The state given one fix, whose covariance is root^2, or given none if `fix` is NULL."""
    cdef int i, j, k, d = area.d, s = 3 * d
    memset(mean, 0, s * sizeof(double))
    memset(cov, 0, s * s * sizeof(double))
    for i in range(d):
        cov[(d + i) * (s + 1)] = (area.mobility[i] * motion.speed) ** 2
        cov[(2 * d + i) * (s + 1)] = 1
        if fix == NULL:
            cov[i * s + i] = area.variances[i]
            continue
        mean[i] = fix[i]
        for j in range(d):
            cov[i * s + 2 * d + j] = -sqrt(motion.persistent_var) * root[i * d + j]
            cov[(2 * d + j) * s + i] = cov[i * s + 2 * d + j]
            for k in range(d):
                cov[i * s + j] += (
                    (motion.white_var + motion.persistent_var) * root[i * d + k] * root[j * d + k]
                )


cdef double correct_state(
    const Motion* motion, int d, const double* fix, const double* root, double white_var,
    const double* mean, const double* cov, double* new_mean, double* new_cov,
) noexcept nogil:
    """Condition a state on a fix, and return the fix's density."""
    cdef double[MAX_AXES * MAX_STATE] cross
    cdef double[MAX_AXES * MAX_AXES] spread
    cdef double[MAX_AXES] innovation
    cdef int i, j, k, s = 3 * d
    cdef double load, volume, square = 0, persistent = sqrt(motion.persistent_var)
    memcpy(cross, cov, d * s * sizeof(double))
    for i in range(d):
        innovation[i] = fix[i] - mean[i]
        for k in range(d):
            load = persistent * root[i * d + k]
            innovation[i] -= load * mean[2 * d + k]
            for j in range(s):
                cross[i * s + j] += load * cov[(2 * d + k) * s + j]
    for i in range(d):
        for j in range(i + 1):
            spread[i * d + j] = cross[i * s + j]
            for k in range(d):
                spread[i * d + j] += root[j * d + k] * (
                    persistent * cross[i * s + 2 * d + k] + white_var * root[i * d + k]
                )
    volume = factor_small(spread, d)
    solve_lower(spread, d, innovation, 1)
    solve_lower(spread, d, cross, s)
    memcpy(new_mean, mean, s * sizeof(double))
    memcpy(new_cov, cov, s * s * sizeof(double))
    for k in range(d):
        square += innovation[k] * innovation[k]
        volume *= 2.5066282746310002  # sqrt(2 pi)
        for i in range(s):
            new_mean[i] += cross[k * s + i] * innovation[k]
            for j in range(s):
                new_cov[i * s + j] -= cross[k * s + i] * cross[k * s + j]
    return exp(-square / 2) / volume


cdef void smooth_state(
    const Step* step, const Area* area, const double* mean, const double* cov,
    double* later_mean, double* later_cov,
) noexcept nogil:
    """Rauch, Tung and Striebel's step: move a smoothed state back to the filtered one before it."""
    cdef double[MAX_STATE] shift
    cdef double[MAX_STATE * MAX_STATE] predicted, gain, product  # the gain is kept transposed
    cdef int i, j, k, s = 3 * area.d
    memcpy(shift, mean, s * sizeof(double))
    memcpy(predicted, cov, s * s * sizeof(double))
    memcpy(gain, cov, s * s * sizeof(double))
    predict_state(step, area, shift, predicted)
    for i in range(s):
        transition(step, area.d, &gain[i], s)
        shift[i] = later_mean[i] - shift[i]
    for i in range(s * s):
        later_cov[i] -= predicted[i]
        product[i] = 0
    factor_small(predicted, s)
    solve_lower(predicted, s, gain, s)
    solve_upper(predicted, s, gain, s)
    for i in range(s):
        for k in range(s):
            for j in range(s):
                product[i * s + j] += later_cov[i * s + k] * gain[k * s + j]
    memcpy(later_mean, mean, s * sizeof(double))
    memcpy(later_cov, cov, s * s * sizeof(double))
    for k in range(s):
        for i in range(s):
            later_mean[i] += gain[k * s + i] * shift[k]
            for j in range(s):
                later_cov[i * s + j] += gain[k * s + i] * product[k * s + j]
