# What each ray of a moving channel carries, for whole arrays.


def spread_over_rays(const floating[:, ::1] sent, const double[:, ::1] doppler, int64_t start,
                     floating[:, ::1] out):
    cdef Py_ssize_t t
    with nogil:
        for t in range(sent.shape[0]):
            memcpy(&out[t, 0], &sent[t, 0], sent.shape[1] * sizeof(floating))
            spread_row(&out[t, 0], doppler.shape[1], &doppler[0, 0], doppler.shape[0], start + t)
