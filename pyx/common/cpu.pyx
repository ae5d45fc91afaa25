"""Which builds this processor and its operating system can run."""

cdef extern from *:
    """
    #if defined(_WIN32)
    #include <windows.h>
    /* 40 is PF_AVX2_INSTRUCTIONS_AVAILABLE, which older headers lack. Windows does not report
       FMA, but Intel's and AMD's processors with AVX2 all have it. */
    #define RUNS_AVX2 IsProcessorFeaturePresent(40)
    #define RUNS_AVX512 0
    #elif defined(__x86_64__)
    #define CPU_HAS __builtin_cpu_supports
    #define RUNS_AVX2 (CPU_HAS("avx2") && CPU_HAS("fma"))
    #define RUNS_AVX512 (RUNS_AVX2 && CPU_HAS("avx512f") && CPU_HAS("avx512dq") \
                         && CPU_HAS("avx512vl") && CPU_HAS("avx512bw"))
    #else
    #define RUNS_AVX2 0
    #define RUNS_AVX512 0
    #endif
    """
    bint RUNS_AVX2
    bint RUNS_AVX512
    const char* COMPILED_BUILDS  # from meson.build


def runnable_builds():
    """Names of the builds that were compiled and can run here, slowest first."""
    runs = {"baseline": True, "avx2": RUNS_AVX2, "avx512": RUNS_AVX512}
    compiled = COMPILED_BUILDS.decode().split(",")
    return tuple([name for name in runs if runs[name] and name in compiled])
