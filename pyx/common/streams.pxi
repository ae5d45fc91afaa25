# Random symbols and noise for whole arrays.


def draw_indices(uint64_t key, int64_t start, int bits, int64_t[:, ::1] out):
    cdef Py_ssize_t t
    with nogil:
        for t in range(out.shape[0]):
            draw_index_row(row_key(key, start + t), bits, &out[t, 0], out.shape[1])


def add_noise(floating[:, ::1] samples, uint64_t key, int64_t start, double variance):
    cdef Py_ssize_t t
    with nogil:
        for t in range(samples.shape[0]):
            receive_row(row_key(key, start + t), <floating>variance, &samples[t, 0],
                        samples.shape[1] // 2, <const floating*>NULL, <const floating*>NULL, <floating>0)
