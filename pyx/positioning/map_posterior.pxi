# The posterior over a radio map's candidate positions. They come in blocks of BLOCK neighbours,
# with candidates along the last axis, so that loops vectorise and skip antennas not heard.

from libc.math cimport INFINITY, exp

cdef enum:
    BLOCK = 64
    TERMS_PER_LOG = 4  # factors within 1e-9 to 1e9 multiply without leaving float's range


cdef struct Query:
    Py_ssize_t count
    Py_ssize_t* antennas
    float* readings
    float noise_var


cdef struct Errors:
    float power  # a residual r of variance v has the density (1 + r^2 / (width v))^-power / sqrt(v)
    float width
    float offset_var
    float offset_log_odds
    float tempering


cdef inline void gather_heard(const float* row, Py_ssize_t width, Query* query) noexcept nogil:
    cdef Py_ssize_t m
    query.count = 0
    for m in range(width):
        if row[m] == row[m]:
            query.antennas[query.count] = m
            query.readings[query.count] = row[m]
            query.count += 1


cdef void score_block(
    const float* table, const float* silence, const Query* query, Errors errors,
    float* scores, float* offsets,
) noexcept nogil:
    """Log-likelihoods, and the likelier common offset. `table` has shape (M, 3, BLOCK)."""
    cdef float[BLOCK] precision, pull, shared, plain, shifted, volume, plain_terms, shifted_terms
    cdef const float* row
    cdef float reading, weight, residual, term, high, low, ceiling = 1e9
    cdef float noise_var = query.noise_var, narrowing = 1 / errors.width
    cdef Py_ssize_t j, g
    for g in range(BLOCK):
        precision[g] = 1 / errors.offset_var
        pull[g] = plain[g] = shifted[g] = 0
        volume[g] = plain_terms[g] = shifted_terms[g] = 1
        shared[g] = silence[g]
    for j in range(query.count):
        row = table + 3 * BLOCK * query.antennas[j]
        reading = query.readings[j]
        for g in range(BLOCK):
            weight = <float>1 / (row[BLOCK + g] + noise_var)
            precision[g] += weight
            pull[g] += weight * (reading - row[g])
            shared[g] += row[2 * BLOCK + g]
    for g in range(BLOCK):
        pull[g] /= precision[g]
    for j in range(query.count):
        row = table + 3 * BLOCK * query.antennas[j]
        reading = query.readings[j]
        for g in range(BLOCK):
            weight = <float>1 / (row[BLOCK + g] + noise_var)
            volume[g] *= weight
            weight *= narrowing
            residual = reading - row[g]
            term = <float>1 + weight * residual * residual
            plain_terms[g] *= ceiling if term > ceiling else term
            residual -= pull[g]
            term = <float>1 + weight * residual * residual
            shifted_terms[g] *= ceiling if term > ceiling else term
        if j % TERMS_PER_LOG == TERMS_PER_LOG - 1 or j == query.count - 1:
            for g in range(BLOCK):
                shared[g] += <float>0.5 * fast_log(volume[g])
                plain[g] -= errors.power * fast_log(plain_terms[g])
                shifted[g] -= errors.power * fast_log(shifted_terms[g])
                volume[g] = plain_terms[g] = shifted_terms[g] = 1
    for g in range(BLOCK):
        # The offset is integrated out by Laplace's method.
        term = pull[g] * pull[g] / errors.offset_var + fast_log(precision[g] * errors.offset_var)
        term = shifted[g] + errors.offset_log_odds - <float>0.5 * term
        high = term if term > plain[g] else plain[g]
        low = plain[g] if term > plain[g] else term
        pull[g] = pull[g] if term > plain[g] else <float>0
        shared[g] += high + fast_log(<float>1 + fast_exp(low - high))
    for g in range(BLOCK):
        scores[g] = errors.tempering * shared[g]
        offsets[g] = pull[g]


def map_scores(
    const float[:, ::1] rss, const float[::1] noise_vars, const float[:, :, :, ::1] table,
    const float[:, ::1] silence, Errors errors, Py_ssize_t[::1] antennas, float[::1] readings,
    float[:, :, ::1] out,
):
    """Every query's log-likelihood at every candidate. `antennas` and `readings` are scratch."""
    cdef Query query = Query(0, &antennas[0], &readings[0], 0)
    cdef float[BLOCK] offsets
    cdef Py_ssize_t i, b
    with nogil:
        for i in range(rss.shape[0]):
            gather_heard(&rss[i, 0], rss.shape[1], &query)
            query.noise_var = noise_vars[i]
            for b in range(table.shape[0]):
                score_block(
                    &table[b, 0, 0, 0], &silence[b, 0], &query, errors, &out[i, b, 0], offsets
                )


def map_moments(
    const float[:, ::1] rss, const float[::1] noise_vars, const float[:, :, :, ::1] table,
    const float[:, ::1] silence, Errors errors, Py_ssize_t[::1] antennas, float[::1] readings,
    const double[:, :, ::1] points, const Py_ssize_t[::1] levels, const Py_ssize_t[:, ::1] order,
    Py_ssize_t patience, double negligible,
    double[:, ::1] masses, double[:, ::1] firsts, double[:, :, ::1] seconds,
    Py_ssize_t[::1] best, float[::1] best_offsets,
):
    """Add up each query's posterior weight by floor, and its first and second moments.

    Blocks are visited in `order`, until `patience` in a row add a `negligible` share.
    """
    cdef Query query = Query(0, &antennas[0], &readings[0], 0)
    cdef float[BLOCK] scores, offsets
    cdef float peak
    cdef double total, mass, shrink, weighted
    cdef Py_ssize_t i, rank, b, g, top, p, q, idle, d = points.shape[2]
    with nogil:
        for i in range(rss.shape[0]):
            gather_heard(&rss[i, 0], rss.shape[1], &query)
            query.noise_var = noise_vars[i]
            peak, total, idle = -INFINITY, 0, 0
            for rank in range(order.shape[1]):
                b = order[i, rank]
                score_block(&table[b, 0, 0, 0], &silence[b, 0], &query, errors, scores, offsets)
                top = 0
                for g in range(BLOCK):
                    if scores[g] > scores[top]:
                        top = g
                if scores[top] > peak:
                    shrink = exp(peak - scores[top])
                    peak, best[i], best_offsets[i] = scores[top], b * BLOCK + top, offsets[top]
                    total *= shrink
                    for p in range(masses.shape[1]):
                        masses[i, p] *= shrink
                    for p in range(d):
                        firsts[i, p] *= shrink
                        for q in range(d):
                            seconds[i, p, q] *= shrink
                for g in range(BLOCK):
                    scores[g] = fast_exp(scores[g] - peak)
                mass = 0
                for g in range(BLOCK):
                    if scores[g] > 1e-9:
                        mass += scores[g]
                        for p in range(d):
                            weighted = scores[g] * points[b, g, p]
                            firsts[i, p] += weighted
                            for q in range(d):
                                seconds[i, p, q] += weighted * points[b, g, q]
                masses[i, levels[b]] += mass
                total += mass
                idle = idle + 1 if mass < negligible * total else 0
                if idle == patience:
                    break
