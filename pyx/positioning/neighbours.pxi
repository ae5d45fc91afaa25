# Comparing scans, and walking trees. References are stored by antenna, as the lists of those that
# hear it, so a query costs only the pairs of readings that it shares with them.

cdef enum Comparison:  # as in ensemble/distances.py
    SORENSEN, EUCLIDEAN, COSINE, SHARED


cdef inline void keep_if_nearer(
    double distance, Py_ssize_t row, double* distances, Py_ssize_t* rows, Py_ssize_t count
) noexcept nogil:
    """Insert into a sorted list, after its equals, and drop the last."""
    cdef Py_ssize_t k = count - 1
    if not distance < distances[k]:
        return
    while k > 0 and distances[k - 1] > distance:
        distances[k], rows[k] = distances[k - 1], rows[k - 1]
        k -= 1
    distances[k], rows[k] = distance, row


def nearest_references(
    const double[:, ::1] queries, const double[::1] query_sizes, const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] hearers, const double[::1] levels, const double[::1] sizes,
    int comparison, double mismatch_weight, double mismatch_square, double[:, ::1] scratch,
    Py_ssize_t[:, ::1] rows, double[:, ::1] distances,
):
    """Each query's nearest references, in order. EUCLIDEAN and SHARED give squared distances.

    Antenna a is heard by hearers[starts[a]:starts[a + 1]], at those `levels`. `rows` and
    `distances` must come filled with 0 and infinity; `scratch` has shape (3, references).
    """
    cdef Py_ssize_t i, a, j, entry, count = sizes.shape[0]
    cdef double level, gap, size, mismatches, tiny = 1e-12
    cdef double* sums = &scratch[0, 0]
    cdef double* squares = &scratch[1, 0]
    cdef double* shared = &scratch[2, 0]
    with nogil:
        for i in range(queries.shape[0]):
            for j in range(count * (3 if comparison == SHARED else 1)):
                sums[j] = 0
            for a in range(queries.shape[1]):
                level = queries[i, a]
                if not level > 0:
                    continue
                if comparison == SORENSEN:
                    for entry in range(starts[a], starts[a + 1]):
                        sums[hearers[entry]] += level if level < levels[entry] else levels[entry]
                elif comparison == SHARED:
                    for entry in range(starts[a], starts[a + 1]):
                        j, gap = hearers[entry], level - levels[entry]
                        sums[j] += gap
                        squares[j] += gap * gap
                        shared[j] += 1
                else:
                    for entry in range(starts[a], starts[a + 1]):
                        sums[hearers[entry]] += level * levels[entry]
            size = query_sizes[i]
            if comparison == EUCLIDEAN:
                for j in range(count):
                    sums[j] = size + sizes[j] - 2 * sums[j]
            elif comparison == SHARED:
                for j in range(count):
                    mismatches = mismatch_weight * (size + sizes[j] - 2 * shared[j]) + tiny
                    # The offset is shrunk, or one shared antenna would be a perfect match.
                    gap = squares[j] - sums[j] * sums[j] / (shared[j] + 1)
                    sums[j] = (gap + mismatch_square * mismatches) / (shared[j] + mismatches)
            else:
                for j in range(count):
                    sums[j] = 1 - 2 * sums[j] / (size + sizes[j] + tiny)
            for j in range(count):
                keep_if_nearer(sums[j], j, &distances[i, 0], &rows[i, 0], rows.shape[1])


def gaps_within_groups(const double[:, ::1] rows, const Py_ssize_t[:, ::1] groups, bint squared,
                       double[:, :, ::1] out):
    """out[i, j, k] = sum |a - b| or sum (a - b)^2, for the rows groups[i, j] and groups[i, k]."""
    cdef Py_ssize_t i, j, k, a, lane, whole = rows.shape[1] - rows.shape[1] % 8
    cdef double total, gap
    cdef double[8] lanes
    cdef const double* first
    cdef const double* second
    with nogil:
        for i in range(groups.shape[0]):
            for j in range(groups.shape[1]):
                out[i, j, j] = 0
                for k in range(j):
                    first, second, total = &rows[groups[i, j], 0], &rows[groups[i, k], 0], 0
                    for lane in range(8):
                        lanes[lane] = 0
                    for a in range(0, whole, 8):
                        for lane in range(8):
                            gap = first[a + lane] - second[a + lane]
                            lanes[lane] += gap * gap if squared else abs(gap)
                    for a in range(whole, rows.shape[1]):
                        gap = first[a] - second[a]
                        total += gap * gap if squared else abs(gap)
                    for lane in range(8):
                        total += lanes[lane]
                    out[i, j, k] = total
                    out[i, k, j] = total


def find_leaves(const float[:, ::1] queries, const int[::1] roots, const int[:, ::1] children,
                const int[::1] features, const double[::1] thresholds, int[:, ::1] out):
    """out[i, t] is the leaf of tree t that holds query i. A leaf's feature is negative."""
    cdef Py_ssize_t i, t
    cdef int node
    with nogil:
        for t in range(roots.shape[0]):
            for i in range(queries.shape[0]):
                node = roots[t]
                while features[node] >= 0:
                    node = children[node, <int>(queries[i, features[node]] > thresholds[node])]
                out[i, t] = node
