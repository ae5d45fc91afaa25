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
    const char* COMPILED_BUILDS  # from meson.build


def runnable_builds():
    """Names of the builds that were compiled and can run here, slowest first."""
    runs = {"baseline": True, "avx2": RUNS_AVX2, "avx512": RUNS_AVX512}
    compiled = COMPILED_BUILDS.decode().split(",")
    return tuple([name for name in runs if runs[name] and name in compiled])
