# Comparing scans, and walking trees. References are stored one antenna a row, so that a query costs
# only the antennas that it hears and the inner loops run along memory.


def shared_strength(const double[:, ::1] queries, const double[:, ::1] references,
                    double[:, ::1] out):
    """out[i, j] = sum over antennas a of min(queries[i, a], references[a, j]); none is negative."""
    cdef Py_ssize_t i, a, j
    cdef double level
    with nogil:
        for i in range(queries.shape[0]):
            out[i, :] = 0
            for a in range(queries.shape[1]):
                level = queries[i, a]
                if level > 0:
                    for j in range(references.shape[1]):
                        out[i, j] += level if level < references[a, j] else references[a, j]


def shared_differences(const double[:, ::1] queries, const double[:, ::1] references,
                       double[:, ::1] counts, double[:, ::1] sums, double[:, ::1] squares):
    """The count, sum and sum of squares of the differences at antennas above 0 in both scans."""
    cdef Py_ssize_t i, a, j
    cdef double level, both, difference
    with nogil:
        for i in range(queries.shape[0]):
            counts[i, :] = 0
            sums[i, :] = 0
            squares[i, :] = 0
            for a in range(queries.shape[1]):
                level = queries[i, a]
                if level > 0:
                    for j in range(references.shape[1]):
                        both = 1.0 if references[a, j] > 0 else 0.0
                        difference = both * (level - references[a, j])
                        counts[i, j] += both
                        sums[i, j] += difference
                        squares[i, j] += difference * difference


def gaps_within_groups(const double[:, ::1] rows, const Py_ssize_t[:, ::1] groups, bint squared,
                       double[:, :, ::1] out):
    """out[i, j, k] = sum |a - b| or sum (a - b)^2, for the rows groups[i, j] and groups[i, k]."""
    cdef Py_ssize_t i, j, k, a
    cdef double total, gap
    with nogil:
        for i in range(groups.shape[0]):
            for j in range(groups.shape[1]):
                out[i, j, j] = 0
                for k in range(j):
                    total = 0
                    for a in range(rows.shape[1]):
                        gap = rows[groups[i, j], a] - rows[groups[i, k], a]
                        total += gap * gap if squared else abs(gap)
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
