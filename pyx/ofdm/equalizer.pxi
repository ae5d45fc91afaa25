# The Gaussian posterior of the streams on each resource element.
#
# Elements go in batches. The antennas' side works on one element at a time, in the samples'
# precision. The batch's small systems are then solved side by side, in double precision and in real
# form, where stream m is rows 2 m and 2 m + 1.

cdef enum:
    BATCH = SYSTEM_BYTES // 8

cdef extern from *:
    const double ALIKE "0.01"  # priors within this share of each other absorb the same noise

cdef struct Lanes:  # each entry is a row of BATCH values
    double* system
    double* values
    double* variances
    double* inverse
    double* matched
    double* prior
    double* centre


cdef inline void build_channel(const floating* modes, const double* shapes, Py_ssize_t size,
                               Py_ssize_t count, Py_ssize_t used, Py_ssize_t width,
                               floating* out) noexcept nogil:
    cdef Py_ssize_t m, b, n
    cdef floating shape
    for m in range(size):
        shape = shapes[m * count]
        for n in range(used):
            out[m * width + n] = shape * modes[m * count * used + n]
        for b in range(1, count):
            shape = shapes[m * count + b]
            for n in range(used):
                out[m * width + n] += shape * modes[(m * count + b) * used + n]


cdef inline void set_entry(double* system, Py_ssize_t i, Py_ssize_t j, double real,
                           double imag) noexcept nogil:
    """Of a Hermitian matrix's real form, for i > j."""
    cdef double* top = system + (i * (2 * i + 1) + 2 * j) * BATCH
    cdef double* bottom = top + (2 * i + 1) * BATCH
    top[0], top[BATCH], bottom[0], bottom[BATCH] = real, -imag, imag, real


cdef inline void leverages(const floating* channel, const double* inverse, Py_ssize_t size,
                           Py_ssize_t width, floating* factors, floating* spare,
                           floating* out) noexcept nogil:
    """The diagonal of H C H', from one triangle of C. Each antenna's is the sum of two entries."""
    cdef const floating* h
    cdef Py_ssize_t i, j, n
    for n in range(width):
        out[n] = 0
    for i in range(size):
        for j in range(i + 1):
            n = (i * (2 * i + 1) + 2 * j) * BATCH
            factors[2 * j], factors[2 * j + 1] = 2 * inverse[n], -2 * inverse[n + (2 * i + 1) * BATCH]
        factors[2 * i], factors[2 * i + 1] = factors[2 * i] / 2, 0
        if floating is float:
            weigh_rows(<const floats*>channel, i + 1, 4 * width // sizeof(floats), factors, <floats*>spare)
        else:
            weigh_rows(<const doubles*>channel, i + 1, 8 * width // sizeof(doubles), factors, <doubles*>spare)
        h = channel + width * i
        for n in range(width // 2):
            out[2 * n] += h[2 * n] * (spare[2 * n] - spare[width + 2 * n + 1])
            out[2 * n + 1] += h[2 * n + 1] * (spare[2 * n + 1] + spare[width + 2 * n])


def equalize(const floating[:, :, ::1] received, const floating[:, :, :, ::1] modes,
             const double[:, :, ::1] shapes, const floating[:, ::1] precision,
             const double[:, ::1] scale, const int64_t[::1] symbols, const uint8_t[::1] repeats,
             const double complex[:, :, :] prior_mean, const double[:, :, :] prior_var,
             const double complex[:, :, :] rotation, const double[:, ::1] weight, double least_prior,
             double complex[:, :, ::1] mean, double complex[:, :, ::1] extrinsic,
             double[:, :, ::1] extrinsic_var, double[:, ::1] misfit, double[:, ::1] spread,
             double complex[:, :, ::1] covariance, floating[:, :, ::1] residual,
             double[:, ::1] absorbed, double[::1] absorbed_by_subcarrier):
    """As `receivers.equalizer.equalize`, which names the outputs; the sums must hold zeros.

    Stream m's channel in symbol s is shapes[s, m] @ modes[f, m]. Each of the `symbols` `repeats` if
    it has the last one's channel and `precision`, which is divided by scale[f, s]. `residual` and `absorbed` may be empty.
    """
    cdef Py_ssize_t size = modes.shape[1], users = prior_mean.shape[0], used = received.shape[2]
    cdef Py_ssize_t width = padded(used, sizeof(floating)), rows = (size + 3) // 4 * 4
    cdef Py_ssize_t entries = size * (2 * size + 1), count = symbols.shape[0]
    cdef Py_ssize_t total = received.shape[0] * count, first = 0, held, lane, measured = 0, f, s, m, i, j, n
    cdef Space row_space = Space(((rows + 5) * width + 2 * rows * (size + 1)) * sizeof(floating))
    cdef Space lane_space = Space((2 * entries + 9 * size) * SYSTEM_BYTES)
    cdef floating* channel = <floating*>row_space.start
    cdef floating* noise = channel + rows * width
    cdef floating* error = noise + width
    cdef floating* share = error + width
    cdef floating* spare = share + width
    cdef floating* factors = spare + 2 * width
    cdef floating* gram = factors + 2 * rows
    cdef Lanes lanes
    cdef Py_ssize_t fs[BATCH]
    cdef Py_ssize_t ss[BATCH]
    cdef bint fresh[BATCH]
    cdef double energy[BATCH]
    cdef double complex turn, centre
    cdef double per_scale, value, real, imag, power, shared = 0
    cdef double loading = 1 + (1e-6 if floating is float else 1e-13)  # covers the rounding of H'H
    cdef bint explains = residual.shape[0] > 0, measures = absorbed.shape[0] > 0, known, same
    lanes.system = <double*>lane_space.start
    lanes.inverse = lanes.system + entries * BATCH
    lanes.values = lanes.inverse + entries * BATCH
    lanes.variances = lanes.values + 2 * size * BATCH
    lanes.matched = lanes.variances + 2 * size * BATCH
    lanes.centre = lanes.matched + 2 * size * BATCH
    lanes.prior = lanes.centre + 2 * size * BATCH
    with nogil:
        while first < total:
            held = min(total - first, <Py_ssize_t>BATCH)
            for lane in range(BATCH):
                f, i = (first + min(lane, held - 1)) // count, (first + min(lane, held - 1)) % count
                s = symbols[i]
                fs[lane], ss[lane], fresh[lane] = f, s, lane < held and not repeats[i]
                per_scale = 1 / scale[f, s]
                if fresh[lane] or (explains and not lane):
                    build_channel(&modes[f, 0, 0, 0], &shapes[s, 0, 0], size, modes.shape[2], used, width, channel)
                    memcpy(noise, &precision[s, 0], used * sizeof(floating))
                if fresh[lane]:
                    for j in range(size):
                        match_rows(channel, j + 1, noise, channel + j * width, width, spare, gram + 2 * rows * j)
                known = False
                for m in range(size):
                    centre, value = 0, 1
                    if m < users:
                        turn = rotation[m, s, f]
                        centre = prior_mean[m, s, f] * turn
                        value = prior_var[m, s, f] * (turn.real * turn.real + turn.imag * turn.imag)
                    lanes.centre[2 * m * BATCH + lane], lanes.centre[(2 * m + 1) * BATCH + lane] = centre.real, centre.imag
                    factors[2 * m], factors[2 * m + 1] = -centre.real, -centre.imag
                    known |= centre.real != 0 or centre.imag != 0
                    power = per_scale * gram[2 * (rows + 1) * m]
                    lanes.prior[m * BATCH + lane] = value = 1 / max(value, least_prior / max(power, 1.0))
                    i = m * (2 * m + 3) * BATCH + lane
                    lanes.system[i] = lanes.system[i + (2 * m + 2) * BATCH] = power * loading + value
                    lanes.system[i + (2 * m + 1) * BATCH] = 0
                    for j in range(m):
                        set_entry(lanes.system + lane, m, j, per_scale * gram[2 * (rows * m + j)],
                                  -per_scale * gram[2 * (rows * m + j) + 1])
                if known:
                    add_combination(&received[f, s, 0], channel, factors, size, width, used // 2, spare, error)
                else:
                    memcpy(error, &received[f, s, 0], used * sizeof(floating))
                match_rows(channel, size, noise, error, width, spare, factors)
                energy[lane] = per_scale * real_dot(spare, error, width)
                for i in range(2 * size):
                    lanes.values[i * BATCH + lane] = lanes.matched[i * BATCH + lane] = per_scale * factors[i]

            invert_cholesky(<doubles*>lanes.system, 2 * size)
            solve_factored(<doubles*>lanes.system, 2 * size, <doubles*>lanes.values, <doubles*>lanes.variances)
            if explains:
                store_inverse(<doubles*>lanes.system, 2 * size, <doubles*>lanes.inverse, SYSTEM_BYTES)

            for lane in range(held):
                f, s, value, power = fs[lane], ss[lane], energy[lane], 0
                for m in range(size):
                    i = 2 * m * BATCH + lane
                    real, imag = lanes.values[i], lanes.values[i + BATCH]
                    value -= real * lanes.matched[i] + imag * lanes.matched[i + BATCH]
                    power += lanes.variances[i]
                    mean[f, s, m].real, mean[f, s, m].imag = lanes.centre[i] + real, lanes.centre[i + BATCH] + imag
                    if m < users:
                        unbias(lanes.variances[i], lanes.prior[m * BATCH + lane], real, imag, rotation[m, s, f],
                               prior_mean[m, s, f], &extrinsic[m, s, f], &extrinsic_var[m, s, f])
                misfit[s, f], spread[f, s] = value, power
                if not explains:
                    continue
                if fresh[lane] or not lane:
                    build_channel(&modes[f, 0, 0, 0], &shapes[s, 0, 0], size, modes.shape[2], used, width, channel)
                for m in range(size):
                    factors[2 * m], factors[2 * m + 1] = -mean[f, s, m].real, -mean[f, s, m].imag
                add_combination(&received[f, s, 0], channel, factors, size, width, used // 2, spare, &residual[f, s, 0])
                value = weight[f, s]
                for m in range(size):
                    for j in range(m + 1):
                        i = (m * (2 * m + 1) + 2 * j) * BATCH + lane
                        covariance[f, m, j].real += value * lanes.inverse[i]
                        covariance[f, m, j].imag += value * lanes.inverse[i + (2 * m + 1) * BATCH]
                if not measures:
                    continue
                same = lane and not fresh[lane]
                for m in range(size if same else 0):
                    power = lanes.prior[m * BATCH + lane] * scale[f, s]
                    same &= fabs(power - lanes.prior[m * BATCH + measured] * scale[f, ss[measured]]) < ALIKE * power
                if not same:
                    leverages(channel, lanes.inverse + lane, size, width, factors, spare, share)
                    for n in range(used):
                        error[n] = precision[s, n] * <floating>(1 / scale[f, s])
                    shared, measured = real_dot(share, error, width), lane
                if value > 0:
                    absorbed_by_subcarrier[f] += shared
                    for n in range(used):
                        absorbed[s, n] += share[n] * error[n]
            first += held
        for f in range(covariance.shape[0]):
            for m in range(size):
                for j in range(m):
                    covariance[f, j, m] = covariance[f, m, j].conjugate()


cdef inline void unbias(double variance, double prior_precision, double real, double imag,
                        double complex turn, double complex prior_mean, double complex* out,
                        double* out_var) noexcept nogil:
    """From a posterior's step and variance to what the antennas say, with the rotation taken out."""
    cdef double kept = max(1 - variance * prior_precision, 1e-9 * variance)
    cdef double scale = 1 / (kept * (turn.real * turn.real + turn.imag * turn.imag))
    out_var[0] = variance * scale
    out[0].real = prior_mean.real + scale * (real * turn.real + imag * turn.imag)
    out[0].imag = prior_mean.imag + scale * (imag * turn.real - real * turn.imag)
