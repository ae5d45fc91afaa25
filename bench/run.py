"""Run the benchmarks, print ratios to the peers, and save the run. Other options go to pytest."""

import argparse
import os
import subprocess
import sys
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", choices=["baseline", "avx2", "avx512"])
    parser.add_argument(
        "--compare", metavar="RUN", help="a saved run's number; fail if 25%% slower"
    )
    options, rest = parser.parse_known_args()
    # These two force another processor's BLAS kernels, and are read only when BLAS loads.
    environment = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    if options.build:
        environment["MIMOLEARN_KERNELS"] = options.build
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--numprocesses=0",
        str(Path(__file__).parent),
        "--benchmark-autosave",
    ]
    command += [
        "--benchmark-max-time=0.2",
        "--benchmark-min-rounds=3",
        "--benchmark-columns=min,median",
    ]
    if options.compare:
        command += [f"--benchmark-compare={options.compare}", "--benchmark-compare-fail=min:25%"]
    else:
        command += ["--benchmark-quiet"]
    return subprocess.call(command + rest, env=environment)


if __name__ == "__main__":
    sys.exit(main())
