# The processor's own vectors, for sums that must stay in registers. Compilers vectorise a plain
# loop well, but keep its sums in memory. Cython takes a vector for a number, and C allows it
# + - * / with others and with numbers. A compiler without vectors gets single numbers.

from libc.string cimport memset

cdef extern from *:
    """
    #if defined(NO_VECTORS) || !(defined(__GNUC__) || defined(__clang__))
    #define VECTOR
    #elif defined(__AVX512F__)
    #define VECTOR __attribute__((vector_size(64), aligned(4), may_alias))
    #elif defined(__AVX__)
    #define VECTOR __attribute__((vector_size(32), aligned(4), may_alias))
    #else
    #define VECTOR __attribute__((vector_size(16), aligned(4), may_alias))
    #endif
    typedef float floats VECTOR;
    typedef double doubles VECTOR;
    """
    ctypedef float floats
    ctypedef double doubles

ctypedef fused vector:
    floats
    doubles


cdef inline void clear(vector* sums, Py_ssize_t count) noexcept nogil:
    cdef vector zero
    cdef Py_ssize_t i
    memset(&zero, 0, sizeof(vector))
    for i in range(count):
        sums[i] = zero
