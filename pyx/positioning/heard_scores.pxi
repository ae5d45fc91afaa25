# The likelihood of the readings that a scan holds, with nothing read into those that it lacks.


def heard_scores(const float[:, ::1] strengths, const float[:, :, ::1] table, float offset_var,
                 float power, float width, float[:, ::1] scratch, float[:, ::1] even,
                 float[:, ::1] weighted):
    """Add up Student-t log-likelihoods at each point, evenly and weighted by squared strength.

    `table` has shape (M, 3, points): the mean, the precision, and the log density at the mean. A
    strength of 0 is not heard. `scratch` has shape (2, points).
    """
    cdef Py_ssize_t i, a, g, count = table.shape[2]
    cdef float level, weight, total, heard, residual, term, narrowing = 1 / width
    cdef float* offsets = &scratch[0, 0]
    cdef float* precisions = &scratch[1, 0]
    cdef const float* row
    cdef float* first
    cdef float* second
    with nogil:
        for i in range(strengths.shape[0]):
            total, heard, first, second = 0, 0, &even[i, 0], &weighted[i, 0]
            for g in range(count):
                offsets[g], precisions[g] = 0, 1 / offset_var
            for a in range(strengths.shape[1]):
                level, row = strengths[i, a], &table[a, 0, 0]
                if level > 0:
                    total += level * level
                    heard += 1
                    for g in range(count):
                        offsets[g] += row[count + g] * (level - row[g])
                        precisions[g] += row[count + g]
            for g in range(count):
                offsets[g] /= precisions[g]
                first[g] = second[g] = -offsets[g] * offsets[g] / (2 * offset_var)
            for a in range(strengths.shape[1]):
                level, row = strengths[i, a], &table[a, 0, 0]
                if level > 0:
                    weight = level * level * heard / total
                    for g in range(count):
                        residual = level - row[g] - offsets[g]
                        term = <float>1 + narrowing * row[count + g] * residual * residual
                        term = row[2 * count + g] - power * fast_log(term)
                        first[g] += term
                        second[g] += weight * term
