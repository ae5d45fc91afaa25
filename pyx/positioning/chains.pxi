# A hidden Markov chain whose state stays with the chance stays[t], and is otherwise drawn afresh
# from a prior. A step therefore costs the number of states, not its square.


def filter_chain(const double[:, ::1] likelihoods, const double[::1] stays, const double[::1] prior,
                 const double[::1] before, double[:, ::1] out, double[::1] evidence):
    """Each step's probabilities given the steps so far, going on from those `before` the first."""
    cdef Py_ssize_t t, k
    cdef const double* last = &before[0]
    with nogil:
        for t in range(out.shape[0]):
            evidence[t] = 0
            for k in range(out.shape[1]):
                out[t, k] = (stays[t] * last[k] + (1 - stays[t]) * prior[k]) * likelihoods[t, k]
                evidence[t] += out[t, k]
            for k in range(out.shape[1]):
                out[t, k] /= evidence[t]
            last = &out[t, 0]


def smooth_chain(const double[::1] stays, const double[::1] prior, double[:, ::1] probabilities):
    """Turn filtered probabilities into those given every step. No stay may be certain."""
    cdef Py_ssize_t t, k
    cdef double stay, kept, drawn
    with nogil:
        for t in range(probabilities.shape[0] - 2, -1, -1):
            stay, drawn = stays[t + 1], 0
            for k in range(prior.shape[0]):
                kept = stay * probabilities[t, k]
                kept *= probabilities[t + 1, k] / (kept + (1 - stay) * prior[k])
                drawn += probabilities[t + 1, k] - kept
            for k in range(prior.shape[0]):
                kept = stay * probabilities[t + 1, k] / (
                    stay * probabilities[t, k] + (1 - stay) * prior[k]
                )
                probabilities[t, k] *= kept + max(drawn, 0.0)
