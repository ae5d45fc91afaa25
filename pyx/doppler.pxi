# What each ray of a moving channel carries: its user's sample, turned by the ray's Doppler phase.


cdef inline void spread_row(const floating* sent, Py_ssize_t users, const double* doppler,
                            Py_ssize_t rays, int64_t time, floating* out) noexcept nogil:
    """`doppler` (turns a symbol) and `out` are ordered by ray, then by user."""
    cdef Py_ssize_t ray, p
    cdef double turns
    cdef floating cosine, sine, real, imag
    for ray in range(rays):
        memcpy(out + 2 * users * ray, sent, 2 * users * sizeof(floating))
    for p in range(rays * users):
        # Whole turns go in double precision, so a long run keeps its phase in single too.
        turns = doppler[p] * <double>time
        cos_sin_of_turns(<floating>(turns - nearest_integer(turns)), &cosine, &sine)
        real, imag = out[2 * p], out[2 * p + 1]
        out[2 * p] = real * cosine - imag * sine
        out[2 * p + 1] = real * sine + imag * cosine


def spread_over_rays(const floating[:, ::1] sent, const double[:, ::1] doppler, int64_t start,
                     floating[:, ::1] out):
    cdef Py_ssize_t t
    with nogil:
        for t in range(sent.shape[0]):
            spread_row(&sent[t, 0], doppler.shape[1], &doppler[0, 0], doppler.shape[0], start + t,
                       &out[t, 0])
