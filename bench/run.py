"""Run the benchmarks, print ratios to the peers, and save the run. Other options go to pytest."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from manual import write_table

# Each library reads its switch as it loads. These hold them all to AVX2 on a newer processor.
AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
# Without these, glibc maps each large array afresh, which slows Sionna most.
KEPT_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "2000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


def environment(build):
    forced = {*AVX2, "OPENBLAS_L2_SIZE"}
    found = {name: value for name, value in os.environ.items() if name not in forced} | KEPT_MEMORY
    return (
        found | ({"MIMOLEARN_KERNELS": build} if build else {}) | (AVX2 if build == "avx2" else {})
    )


def run(build, options):
    command = [sys.executable, "-m", "pytest", "-q", "--numprocesses=0", str(Path(__file__).parent)]
    command += ["--benchmark-autosave", "--benchmark-max-time=0.2", "--benchmark-min-rounds=2"]
    command += ["--benchmark-columns=min,median", *options]
    return subprocess.call(command, env=environment(build))


def write_manual(options):
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for build in ("avx2", "avx512"):
            path = Path(folder, build)
            if status := run(build, [*options, "--benchmark-quiet", f"--ratios={path}"]):
                return status
            runs.append(json.loads(path.read_text()))
    rows = [
        [
            case,
            f"{ours:.3g}" if ours < 999 else f"{ours:.0f}",
            peer,
            f"{ratio:.3g}",
            f"{wide[3]:.3g}",
        ]
        for (case, ours, peer, ratio), wide in zip(*runs, strict=True)
    ]
    write_table("peers", ["Case", "Ours (ms)", "Against", "AVX2", "AVX-512"], rows)
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", choices=["baseline", "avx2", "avx512"])
    parser.add_argument("--compare", metavar="RUN", help="a saved run; fail if 25%% slower")
    parser.add_argument("--write", action="store_true", help="run two builds, for docs/speed.md")
    given, rest = parser.parse_known_args()
    if given.write:
        return write_manual(rest)
    if given.compare:
        rest += [f"--benchmark-compare={given.compare}", "--benchmark-compare-fail=min:25%"]
    return run(given.build, rest if given.compare else [*rest, "--benchmark-quiet"])


if __name__ == "__main__":
    sys.exit(main())
