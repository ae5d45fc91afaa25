# A bank of Kalman filters that differ in their process noise, weighted by how well each predicts.

cdef enum:
    MEMBERS = 16

cdef struct Bank:  # Kalman filters of a value and its slope, side by side
    double weight[MEMBERS]
    double value[MEMBERS]
    double slope[MEMBERS]
    double value_var[MEMBERS]
    double cross_var[MEMBERS]
    double slope_var[MEMBERS]
    double slip[MEMBERS]

cdef struct Drive:
    double prior[MEMBERS]
    double value_var[MEMBERS]
    double slope_var[MEMBERS]
    double slope_decay[MEMBERS]

cdef struct Batch:  # the symbols since a bank's last update
    double count
    double score
    double information
    double seen_share
    double missing_share
    double recent_misfit
    # The bank's summary, which is rebuilt at each call.
    double value
    double slope
    double variance


cdef inline double weighted_sum(const double* weight, const double* values) noexcept nogil:
    cdef double lanes[4]
    cdef Py_ssize_t i
    for i in range(4):
        lanes[i] = (weight[i] * values[i] + weight[i + 4] * values[i + 4]
                    + (weight[i + 8] * values[i + 8] + weight[i + 12] * values[i + 12]))
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef inline void switch_members(Bank* b, const Drive* drive, double chance) noexcept nogil:
    """With this chance the process changes to a member drawn from the prior, keeping its state."""
    cdef double value = weighted_sum(b.weight, b.value), slope = weighted_sum(b.weight, b.slope)
    cdef double slip = weighted_sum(b.weight, b.slip), share, dv, ds
    cdef double vv = 0, vs = 0, ss = 0
    cdef Py_ssize_t m
    for m in range(MEMBERS):
        dv, ds = value - b.value[m], slope - b.slope[m]
        vv += b.weight[m] * (b.value_var[m] + dv * dv)
        vs += b.weight[m] * (b.cross_var[m] + dv * ds)
        ss += b.weight[m] * (b.slope_var[m] + ds * ds)
    for m in range(MEMBERS):
        b.weight[m] += chance * (drive.prior[m] - b.weight[m])
        share = chance * drive.prior[m] / b.weight[m]
        dv, ds = value - b.value[m], slope - b.slope[m]
        b.value[m] += share * dv
        b.slope[m] += share * ds
        b.value_var[m] += share * (vv - b.value_var[m] + (1 - share) * dv * dv)
        b.cross_var[m] += share * (vs - b.cross_var[m] + (1 - share) * dv * ds)
        b.slope_var[m] += share * (ss - b.slope_var[m] + (1 - share) * ds * ds)
        b.slip[m] += share * (slip - b.slip[m])


cdef inline void summarise(const Bank* b, const Drive* drive, Batch* batch) noexcept nogil:
    """The variance is the squared mean deviation, so that a rare, wide member does not dominate."""
    cdef double deviation[MEMBERS]
    cdef Py_ssize_t m
    for m in range(MEMBERS):
        deviation[m] = sqrt(b.value_var[m] + drive.value_var[m])
    batch.variance = min(weighted_sum(b.weight, deviation) ** 2, 1.0)
    batch.value, batch.slope = weighted_sum(b.weight, b.value), weighted_sum(b.weight, b.slope)


cdef inline void observe(Bank* b, double value, double variance) noexcept nogil:
    cdef double likelihood[MEMBERS]
    cdef double inverse, error, total
    cdef Py_ssize_t m
    for m in range(MEMBERS):
        inverse, error = 1 / (b.value_var[m] + variance), value - b.value[m]
        likelihood[m] = sqrt(inverse) * fast_exp(-min(0.5 * error * error * inverse, 200.0))
        b.value[m] += b.value_var[m] * inverse * error
        b.slope[m] += b.cross_var[m] * inverse * error
        b.slope_var[m] = max(b.slope_var[m] - b.cross_var[m] * b.cross_var[m] * inverse, 0.0)
        b.cross_var[m] *= variance * inverse
        b.value_var[m] *= variance * inverse
    total = 1 / weighted_sum(b.weight, likelihood)
    for m in range(MEMBERS):
        b.weight[m] = max(b.weight[m] * likelihood[m] * total, 1e-100)


cdef inline void advance(Bank* b, const Drive* drive, double steps, double slip_phase) noexcept nogil:
    """The error crosses `slip_phase` about as an Ornstein-Uhlenbeck process would."""
    cdef double growth, inverse, kept
    cdef Py_ssize_t m
    for m in range(MEMBERS):
        growth = steps * (max(2 * b.cross_var[m] + steps * b.slope_var[m], 0.0) + drive.value_var[m])
        kept = 1 - steps * drive.slope_decay[m]
        b.value[m] += steps * b.slope[m]
        b.slope[m] *= kept
        b.value_var[m] += growth
        b.cross_var[m] = kept * (b.cross_var[m] + steps * b.slope_var[m])
        b.slope_var[m] = kept * kept * b.slope_var[m] + steps * drive.slope_var[m]
        if slip_phase:
            inverse = 1 / (b.value_var[m] + 1e-12)
            b.slip[m] += (1 - b.slip[m]) * growth * inverse * fast_exp(
                -0.5 * slip_phase * slip_phase * inverse)
