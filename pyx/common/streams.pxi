# Random symbols and noise for whole arrays.


def draw_indices(uint64_t key, int64_t start, int bits, int64_t[:, ::1] out):
    cdef Py_ssize_t t
    with nogil:
        for t in range(out.shape[0]):
            draw_index_row(row_key(key, start + t), bits, &out[t, 0], out.shape[1])


def add_noise(floating[:, ::1] samples, uint64_t key, int64_t start, double variance):
    cdef uint32_t first[CHUNK]
    cdef uint32_t second[CHUNK]
    cdef float normals[2 * CHUNK]
    cdef floating deviation = sqrt(variance)
    cdef floating* out
    cdef Py_ssize_t columns = samples.shape[1] // 2, t = 0, column = 0, held, size, i
    with nogil:
        while t < samples.shape[0] and columns:
            out, held = &samples[t, 2 * column], 0
            while held < CHUNK and t < samples.shape[0]:  # short rows share a chunk
                size = min(columns - column, CHUNK - held)
                draw_words(row_key(key, start + t), column, first + held, second + held, size)
                held, column = held + size, column + size
                if column == columns:
                    t, column = t + 1, 0
            normals_of(first, second, normals, held)
            for i in range(2 * held):
                out[i] += deviation * normals[i]
