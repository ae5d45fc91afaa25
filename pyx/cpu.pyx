"""Which builds this processor and its operating system can run."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)
    #define CPU_HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define CPU_HAS(feature) 0
    #endif
    #define RUNS_AVX2 (CPU_HAS("avx2") && CPU_HAS("fma"))
    #define RUNS_AVX512 (RUNS_AVX2 && CPU_HAS("avx512f") && CPU_HAS("avx512dq") \
                         && CPU_HAS("avx512vl") && CPU_HAS("avx512bw"))
    """
    bint RUNS_AVX2
    bint RUNS_AVX512


def runnable_builds():
    """Names of the builds, slowest first."""
    return ("baseline",) + ("avx2",) * bool(RUNS_AVX2) + ("avx512",) * bool(RUNS_AVX512)
