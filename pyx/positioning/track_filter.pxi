# A Gaussian-sum filter and smoother. Hypotheses differ in the scan, and the mode of its fix, at
# which the track last started anew. Each keeps its slot until a new one takes the weakest's place.

cdef enum:
    MAX_SLOTS = 16

cdef double NEGLIGIBLE = 1e-8  # a hypothesis of less weight is dropped
cdef double FORGOTTEN = 100  # a step that spreads a user over this many areas starts the track anew


cdef struct Hypotheses:
    int slots
    double* weights
    double* means
    double* covs


cdef struct Fix:
    int modes
    const double* weights  # all 0 for a scan that hears nothing
    const double* means
    const double* roots


cdef double weigh_fix(
    const Motion* motion, int d, const Fix* fix, double* mean, double* cov
) noexcept nogil:
    """Merge the updates by each mode, as usual and as an outlier; return the fix's density."""
    cdef double[MAX_STATE] before_mean, new_mean
    cdef double[MAX_STATE * MAX_STATE] before_cov, new_cov
    cdef int mode, outlier, s = 3 * d
    cdef double weight, total = 0
    memcpy(before_mean, mean, s * sizeof(double))
    memcpy(before_cov, cov, s * s * sizeof(double))
    for mode in range(fix.modes):
        for outlier in range(2):
            weight = motion.outlier_chance if outlier else 1 - motion.outlier_chance
            weight *= fix.weights[mode]
            if weight > 0:
                weight *= correct_state(
                    motion, d, fix.means + mode * d, fix.roots + mode * d * d,
                    motion.outlier_var if outlier else motion.white_var,
                    before_mean, before_cov, new_mean, new_cov,
                )
                merge_gaussian(&total, mean, cov, s, weight, new_mean, new_cov, s)
    return total


cdef double advance(
    const Motion* motion, const Area* area, double seconds, const Fix* fix, Hypotheses* live,
    unsigned char* new,
) noexcept nogil:
    """Take in one scan and return its density. `new` marks the slots that start at it."""
    cdef int k, mode, weakest, d = area.d, s = 3 * d
    cdef Step step = step_over(motion, seconds)
    cdef bint heard = fix.weights[0] > 0
    cdef double weight, total = 0, jump = motion.jump_chance
    if not step.xx < FORGOTTEN * area.variances[0]:  # an infinite step, too
        jump = 1
    for k in range(live.slots):
        new[k] = False
        live.weights[k] *= 1 - jump
        if live.weights[k] < NEGLIGIBLE:
            live.weights[k] = 0
            continue
        predict_state(&step, area, live.means + k * s, live.covs + k * s * s)
        if heard:
            live.weights[k] *= weigh_fix(motion, d, fix, live.means + k * s, live.covs + k * s * s)
    for mode in range(fix.modes if heard else 1):
        weight = jump * (fix.weights[mode] * area.density if heard else 1)
        if weight > 0:
            weakest = -1
            for k in range(live.slots):
                if not new[k] and (weakest < 0 or live.weights[k] < live.weights[weakest]):
                    weakest = k
            new[weakest], live.weights[weakest] = True, weight
            start_state(
                motion, area, fix.means + mode * d if heard else NULL, fix.roots + mode * d * d,
                live.means + weakest * s, live.covs + weakest * s * s,
            )
    for k in range(live.slots):
        total += live.weights[k]
    for k in range(live.slots):
        live.weights[k] /= total
    return total


cdef double summarise(
    const Hypotheses* live, const unsigned char* new, int d, double* position, double* cov
) noexcept nogil:
    """Write the position's mean and covariance, and return the chance of a new start."""
    cdef int k, s = 3 * d
    cdef double total = 0, jumped = 0
    for k in range(live.slots):
        merge_gaussian(
            &total, position, cov, d, live.weights[k], live.means + k * s, live.covs + k * s * s, s
        )
        jumped += new[k] * live.weights[k]
    return jumped


def filter_tracks(
    const double[:, ::1] motions, const double[::1] variances, const double[::1] mobility,
    double density, const double[::1] steps, const double[:, ::1] mode_weights,
    const double[:, :, ::1] mode_means, const double[:, :, :, ::1] mode_roots,
    double[:, ::1] weights, double[:, :, ::1] means, double[:, :, :, ::1] covs,
    double[:, ::1] evidence, double[:, ::1] jumps, double[:, :, ::1] positions,
    double[:, :, :, ::1] position_covs,
):
    """Carry each motion's hypotheses (`weights`, `means`, `covs`) through the scans.

    `steps` holds the seconds since the scan before. The last four are outputs, by scan and motion.
    """
    cdef Area area = Area(variances.shape[0], &variances[0], &mobility[0], density)
    cdef Hypotheses live
    cdef Fix fix
    cdef unsigned char[MAX_SLOTS] new
    cdef Py_ssize_t m, t
    live.slots, fix.modes = weights.shape[1], mode_weights.shape[1]
    with nogil:
        for m in range(motions.shape[0]):
            live.weights, live.means, live.covs = &weights[m, 0], &means[m, 0, 0], &covs[m, 0, 0, 0]
            for t in range(steps.shape[0]):
                fix.weights, fix.means = &mode_weights[t, 0], &mode_means[t, 0, 0]
                fix.roots = &mode_roots[t, 0, 0, 0]
                evidence[t, m] = advance(<Motion*>&motions[m, 0], &area, steps[t], &fix, &live, new)
                jumps[t, m] = summarise(
                    &live, new, area.d, &positions[t, m, 0], &position_covs[t, m, 0, 0]
                )


cdef void step_back(
    const Step* step, const Area* area, const Hypotheses* later, const unsigned char* new,
    double jumped, Hypotheses* now,
) noexcept nogil:
    """Turn filtered hypotheses into smoothed ones. Each either goes on, or ends in a jump."""
    cdef int k, s = 3 * area.d
    for k in range(now.slots):
        now.weights[k] *= jumped
        if later.weights[k] > 0 and not new[k]:
            smooth_state(
                step, area, now.means + k * s, now.covs + k * s * s,
                later.means + k * s, later.covs + k * s * s,
            )
            merge_gaussian(
                now.weights + k, now.means + k * s, now.covs + k * s * s, s,
                later.weights[k], later.means + k * s, later.covs + k * s * s, s,
            )


def smooth_tracks(
    const double[::1] parameters, const double[::1] variances, const double[::1] mobility,
    double density, const double[::1] steps, const double[:, ::1] mode_weights,
    const double[:, :, ::1] mode_means, const double[:, :, :, ::1] mode_roots,
    double[:, ::1] weights, double[:, :, ::1] means, double[:, :, :, ::1] covs,
    unsigned char[:, ::1] new, double[::1] jumps, double[:, ::1] positions,
    double[:, :, ::1] position_covs,
):
    """Smooth under one motion. `weights` to `new` are zeroed scratch, with a row for each scan."""
    cdef Area area = Area(variances.shape[0], &variances[0], &mobility[0], density)
    cdef const Motion* motion = <Motion*>&parameters[0]
    cdef Hypotheses now, other
    cdef Fix fix
    cdef Step step
    cdef Py_ssize_t t, last = steps.shape[0] - 1, s = 3 * area.d
    now.slots, fix.modes = weights.shape[1], mode_weights.shape[1]
    with nogil:
        for t in range(last + 1):
            now.weights, now.means, now.covs = &weights[t, 0], &means[t, 0, 0], &covs[t, 0, 0, 0]
            if t:
                memcpy(now.weights, other.weights, now.slots * sizeof(double))
                memcpy(now.means, other.means, now.slots * s * sizeof(double))
                memcpy(now.covs, other.covs, now.slots * s * s * sizeof(double))
            fix.weights, fix.means = &mode_weights[t, 0], &mode_means[t, 0, 0]
            fix.roots = &mode_roots[t, 0, 0, 0]
            advance(motion, &area, steps[t], &fix, &now, &new[t, 0])
            other = now
        for t in range(last, -1, -1):
            now.weights, now.means, now.covs = &weights[t, 0], &means[t, 0, 0], &covs[t, 0, 0, 0]
            if t < last:
                step = step_over(motion, steps[t + 1])
                step_back(&step, &area, &other, &new[t + 1, 0], jumps[t + 1], &now)
            jumps[t] = summarise(
                &now, &new[t, 0], area.d, &positions[t, 0], &position_covs[t, 0, 0]
            )
            other = now
