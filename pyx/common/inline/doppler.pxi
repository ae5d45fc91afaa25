# What each ray of a moving channel carries: its user's sample, turned by the ray's Doppler phase.


cdef inline void spread_row(floating* out, Py_ssize_t users, const double* doppler,
                            Py_ssize_t rays, int64_t time) noexcept nogil:
    """`out` starts with the users' samples. It and `doppler` (turns a symbol) go ray by ray."""
    cdef Py_ssize_t ray, p
    cdef double turns
    cdef floating cosine, sine, real, imag
    for ray in range(1, rays):
        memcpy(out + 2 * users * ray, out, 2 * users * sizeof(floating))
    for p in range(rays * users):
        # Whole turns go in double precision, so a long run keeps its phase in single too.
        turns = doppler[p] * <double>time
        cos_sin_of_turns(<floating>(turns - nearest_integer(turns)), &cosine, &sine)
        real, imag = out[2 * p], out[2 * p + 1]
        out[2 * p] = real * cosine - imag * sine
        out[2 * p + 1] = real * sine + imag * cosine
