# Following each user's complex gain from symbol to symbol. The model, and the meaning of every
# array, are in narrowband/receivers/tracking/oscillators.py.

from libc.string cimport memset

cdef enum:
    MOST_POINTS = 256

cdef struct Watch:
    double noise_scale
    double noise_rows
    double outlier
    double error_rate
    double adrift
    double swing
    double usual_swing
    double alert
    double swing_rows
    Batch batch[2]

cdef struct Rates:
    double switch
    double outlier_onset
    double outlier_end
    double noise_memory
    double information_memory
    double error_memory
    double slip_phase
    double longest_batch
    double batch_gain
    double full_guide
    double no_guide
    double drift_onset
    double drift_rate
    double swing_memory
    double least_jump
    double jump_deviations
    double quick_memory
    double noise_rise
    double alert_rows
    double jump_doubt
    double symmetry

cdef struct Limits:
    double least_var
    double most_straying
    double most_spread
    double most_guidance

cdef struct Symbol:  # one symbol's posterior
    double likelihood
    double best
    double mean[2]
    double power
    double misfit
    double score[2]
    double score_square[2]
    double information[2]


cdef inline void decide(double x, double y, double noise_var, double excess_var, const Batch* batch,
                        const double* points, const double* spread, Py_ssize_t order,
                        double most_spread, Symbol* out) noexcept nogil:
    """Errors of amplitude and phase widen each point along and across its radius.

    `noise_var` includes an `excess_var` that is not expected, and so not counted in the misfit.
    """
    cdef double distance[MOST_POINTS]
    cdef Py_ssize_t near[MOST_POINTS]
    cdef double px, py, power, half, along, across, radial, tangential, misfit, w, reach
    cdef double score[2]
    cdef Py_ssize_t q, i, count = 0
    cdef int64_t least = 0x7FFFFFFFFFFFFFFFLL
    for q in range(order):
        distance[q] = (x - points[2 * q]) ** 2 + (y - points[2 * q + 1]) ** 2
        least = min(least, <int64_t>bits_of_double(distance[q]))  # which, unlike fmin, vectorises
    # Points that are e^9 times less likely than the nearest are left out.
    reach = double_of_bits(least) + 9 * (
        noise_var + most_spread + 3 * max(batch[0].variance, batch[1].variance))
    for q in range(order):
        near[count] = q
        count += distance[q] <= reach
    memset(out, 0, sizeof(Symbol))
    for i in range(count):
        q = near[i]
        px, py = points[2 * q], points[2 * q + 1]
        power, half = px * px + py * py + 1e-30, 0.5 * (noise_var + spread[q])
        along, across = 1 / (half + power * batch[0].variance), 1 / (half + power * batch[1].variance)
        radial, tangential = x * px + y * py - power, y * px - x * py
        score[0], score[1] = radial * along, tangential * across
        misfit = 0.5 * (radial * score[0] + tangential * score[1]) / power
        w = sqrt(along * across) * fast_exp(-misfit)
        out.likelihood += w
        out.best = max(out.best, w)
        out.mean[0] += w * px
        out.mean[1] += w * py
        out.power += w * power
        out.misfit += w * misfit / (1 - 0.25 * excess_var * (along + across))
        out.information[0] += w * power * along
        out.information[1] += w * power * across
        for q in range(2):
            out.score[q] += w * score[q]
            out.score_square[q] += w * score[q] * score[q]
    w = 1 / (out.likelihood + 1e-300)
    out.best *= w
    out.power *= w
    out.misfit *= w
    for q in range(2):
        out.mean[q] *= w
        out.score[q] *= w
        out.score_square[q] *= w
        out.information[q] *= w
    out.likelihood *= 0.15915494309189535 / order


cdef inline double learn(Bank* bank, const Drive* drive, Batch* batch, const Rates* rates,
                       const Symbol* symbol, Py_ssize_t axis, double usable,
                       bint known) noexcept nogil:
    """Gather a Gaussian stand-in for the symbols' likelihood, and update the bank once it matters.

    Unsure decisions hide a share of the information: by Louis's identity, the posterior variance
    of the score. One symbol says little about that share, so it is averaged. Returns by how much
    the value was corrected.
    """
    cdef double score = symbol.score[axis], information = symbol.information[axis]
    cdef double step = usable / rates.information_memory, inverse = 1 / (information + 1e-9)
    if not known:
        batch.seen_share += step * (min(score * score * inverse, 9.0) - batch.seen_share)
        batch.missing_share += step * (
            (symbol.score_square[axis] - score * score) * inverse - batch.missing_share)
        batch.recent_misfit += usable / rates.quick_memory * (
            min(symbol.score_square[axis] * inverse, 9.0) - batch.recent_misfit)
        information *= (batch.seen_share + 1e-3) / (batch.seen_share + batch.missing_share + 1e-3)
    # The score is that of a likelihood widened by the gain's own variance, which is undone here.
    inverse = usable / max(1 - information * batch.variance, 1e-3)
    batch.score += inverse * score
    batch.information += inverse * information
    batch.count += 1
    if batch.count < rates.longest_batch and batch.information * batch.variance < rates.batch_gain:
        return 0
    cdef Py_ssize_t m
    cdef double predicted = batch.value + batch.count * batch.slope
    switch_members(bank, drive, batch.count * rates.switch)
    advance(bank, drive, batch.count, rates.slip_phase if axis and not known else 0)
    if batch.information > 1e-6:
        observe(bank, predicted + batch.score / batch.information, 1 / batch.information)
    elif not axis:
        for m in range(MEMBERS):
            bank.slope[m] *= 0.8  # a size that nothing shows must not run away
    batch.count = batch.score = batch.information = 0
    summarise(bank, drive, batch)
    return batch.value - predicted


cdef inline void watch_drift(Watch* watch, const Rates* rates, const Symbol* symbol,
                             double usable) noexcept nogil:
    """In strong noise, the probability that the phase is adrift, whatever the bank believes.

    The likelihood then goes as 1 + e cos(n phase) for points of n-fold symmetry, so its curvature c
    and mean information J give (c - J / 2) / n^2 as the log-likelihood ratio of this phase against
    a random one.
    """
    cdef const Batch* batch = &watch.batch[1]
    cdef double curvature = symbol.information[1] - symbol.score_square[1] + symbol.score[1] ** 2
    cdef double expected = symbol.information[1] * batch.seen_share / (batch.seen_share + batch.missing_share + 1e-9)
    cdef double evidence = (curvature - 0.5 * expected) / (rates.symmetry * rates.symmetry)
    cdef double ratio = fast_exp(usable * clamp(evidence, -1.0, 1.0))
    cdef double prior = watch.adrift + (1 - watch.adrift) * rates.drift_onset * max(watch.error_rate - rates.drift_rate, 0.0)
    watch.adrift = min(prior / (prior + (1 - prior) * ratio), 0.99)


cdef inline bint has_jumped(Watch* watch, const Rates* rates, double correction) noexcept nogil:
    """Whether the phase's recent corrections add up to far more than is usual.

    A jump that is followed slowly first shows as a misfit, so after one nothing is forgotten.
    """
    if watch.batch[1].recent_misfit > rates.noise_rise and watch.swing_rows < 2 * rates.alert_rows:
        watch.alert = rates.alert_rows
    cdef double forgotten = 0 if watch.alert > 0 else 2 / rates.swing_memory
    watch.alert -= 1
    watch.swing += correction - 0.5 * forgotten * watch.swing
    watch.swing_rows += 1 - forgotten * watch.swing_rows
    cdef double square = watch.swing * watch.swing
    cdef double limit = (rates.jump_deviations * sqrt(watch.usual_swing * watch.swing_rows)
                         + rates.least_jump * sqrt(max(watch.swing_rows / rates.swing_memory, 1.0))) ** 2
    if forgotten:
        watch.usual_swing += (min(square, limit / 4) / watch.swing_rows - watch.usual_swing) / rates.information_memory
    return square > limit


def follow_gains(double[:, :, :, ::1] banks, const double[:, :, ::1] drives, double[:, ::1] watches,
                 const double[::1] rate_values, const double[:, :, ::1] points,
                 const double[:, ::1] spread, const double[:, ::1] assumed,
                 const double[:, ::1] limits, const double[::1] loudness,
                 double[::1] trouble, double patience, Py_ssize_t grace, double[:, ::1] z, double[:, ::1] precision,
                 double[:, ::1] gains, double[:, ::1] mean, double[:, :, ::1] report):
    """Correct z, precision and gains in place. Returns the rows done, and whether a gain strayed.

    It stops early if patience ends, or after `grace` rows if a gain strays from the assumed one.
    `points` is (1, K, 2 order) for data and (T, K, 2) for pilots.
    """
    cdef const Rates* rates = <const Rates*>&rate_values[0]
    cdef const Drive* drive = <const Drive*>&drives[0, 0, 0]
    cdef Py_ssize_t t = 0, user, axis, m, order = points.shape[2] // 2
    cdef bint known = order == 1, troubled, strayed = False
    cdef Bank* bank
    cdef const Limits* limit
    cdef Watch* watch
    cdef Batch* batch
    cdef Symbol symbol
    cdef double size, turn, c, s, x, y, power, scale, noise_var, excess_var, widening
    cdef double prior, outlier, silent, stray, usable, guidance, swing, shrink, mx, my
    with nogil:
        for user in range(banks.shape[0]):
            for axis in range(2):
                summarise(<Bank*>&banks[user, axis, 0, 0], &drive[axis],
                          &(<Watch*>&watches[user, 0]).batch[axis])
        while t < z.shape[0] and trouble[0] < patience and not (strayed and t > grace):
            troubled, strayed = loudness[t] > 1, False
            for user in range(banks.shape[0]):
                bank, watch = <Bank*>&banks[user, 0, 0, 0], <Watch*>&watches[user, 0]
                batch, limit = watch.batch, <const Limits*>&limits[user, 0]
                size = fast_exp(clamp(
                    assumed[t, 2 * user] - batch[0].value - (batch[0].count + 1) * batch[0].slope,
                    -20.0, 20.0))
                turn = assumed[t, 2 * user + 1] - batch[1].value - (batch[1].count + 1) * batch[1].slope
                cos_sin_of_turns(turn * 0.15915494309189535, &c, &s)
                x = size * (c * z[t, 2 * user] - s * z[t, 2 * user + 1])
                y = size * (s * z[t, 2 * user] + c * z[t, 2 * user + 1])
                strayed |= turn * turn + (size - 1) * (size - 1) > limit.most_straying
                z[t, 2 * user], z[t, 2 * user + 1], power = x, y, x * x + y * y
                scale, noise_var = size * size * loudness[t] * watch.noise_scale, 0
                widening = 0.5 * (batch[0].variance + batch[1].variance) * min(power, 2.0)
                for axis in range(2):
                    shrink = scale / precision[t, 2 * user + axis]
                    noise_var += shrink
                    precision[t, 2 * user + axis] = 1 / (shrink + widening)
                excess_var = max(limit.least_var - noise_var, 0.0)
                noise_var += excess_var
                decide(x, y, noise_var, excess_var, batch, &points[t if known else 0, user, 0],
                       &spread[user, 0], order, limit.most_spread, &symbol)

                prior = rates.outlier_onset + watch.outlier * (1 - rates.outlier_end - rates.outlier_onset)
                # An outlier is silence, or else anything at all, with the tails of a Student's t.
                silent = fast_exp(-power / noise_var) / noise_var if power < 60 * noise_var else 0
                stray = (1 + noise_var) / (1 + noise_var + power) ** 2
                outlier = prior * 0.15915494309189535 * (silent + stray)
                outlier /= outlier + (1 - prior) * symbol.likelihood
                watch.outlier, usable = outlier, (1 - outlier) * (loudness[t] < 1e6)
                troubled |= outlier > 0.5

                # The gain, with this symbol's own evidence to first order.
                mx = (1 + usable * batch[0].variance * symbol.score[0]) / size
                my = usable * batch[1].variance * symbol.score[1] / size
                c, s = c * mx + s * my, c * my - s * mx
                gains[t, 2 * user], gains[t, 2 * user + 1] = (
                    c * gains[t, 2 * user] - s * gains[t, 2 * user + 1],
                    s * gains[t, 2 * user] + c * gains[t, 2 * user + 1])
                guidance = clamp((rates.no_guide - watch.error_rate) / (rates.no_guide - rates.full_guide), 0.0, 1.0)
                learn(&bank[0], &drive[0], &batch[0], rates, &symbol, 0, usable * (1.0 if known else guidance * limit.most_guidance), known)
                swing = learn(&bank[1], &drive[1], &batch[1], rates, &symbol, 1, usable, known)
                if not known:
                    watch.noise_rows = min(watch.noise_rows + usable, rates.noise_memory)
                    if min(batch[0].recent_misfit, batch[1].recent_misfit) > rates.noise_rise:
                        watch.noise_rows = rates.quick_memory  # or it would pass for phase noise
                    scale = 1 + usable * (min(symbol.misfit, 9.0) - 1) / watch.noise_rows
                    watch.noise_scale = clamp(watch.noise_scale * scale, 0.03, 1e12)
                    watch.error_rate += (1 - (1 - outlier) * symbol.best - watch.error_rate) / rates.error_memory
                    if watch.error_rate > rates.drift_rate or watch.adrift > 1e-12:
                        watch_drift(watch, rates, &symbol, usable)
                    if has_jumped(watch, rates, swing) or watch.adrift > 0.5:
                        for m in range(MEMBERS):
                            bank[1].slip[m] = max(bank[1].slip[m], rates.jump_doubt)

                # A stray symbol is taken as Gaussian, and so explains its own sample.
                shrink, stray = 1 / (1 + noise_var), outlier * stray / (silent + stray)
                mx = (1 - outlier) * symbol.mean[0] + stray * shrink * x
                my = (1 - outlier) * symbol.mean[1] + stray * shrink * y
                mean[t, 2 * user], mean[t, 2 * user + 1] = mx, my
                report[0, t, user] = max((1 - outlier) * symbol.power - mx * mx - my * my
                                         + stray * shrink * (noise_var + shrink * power), 0.0)
                report[1, t, user] = outlier
                report[2, t, user] = max(weighted_sum(bank[1].weight, bank[1].slip), watch.adrift)
                report[3, t, user] = watch.error_rate
            trouble[0] = trouble[0] + 1 if troubled else max(trouble[0] - 0.5, 0.0)
            t += 1
    return t, strayed and t > grace
