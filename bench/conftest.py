"""Times each route of a case on one thread, and prints the peers' times over ours."""

import platform
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mimolearn as ml

OURS = "mimolearn"
RESULTS = {}


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def race(benchmark, route):
    """Time this test's `route`. `targets` are the least ratios of a peer's time to ours.

    `share` is the part of the case's work that one call does, for routes too slow to do it all.
    """

    def run(case, call, targets=None, share=1.0, rounds=None):
        benchmark.group = case
        target = (targets or {}).get(route)
        benchmark.extra_info.update(route=route, target=target, share=share)
        result = benchmark.pedantic(call, rounds=rounds) if rounds else benchmark(call)
        if benchmark.stats:
            RESULTS.setdefault(case, {})[route] = (benchmark.stats["min"] / share, target)
        return result

    return run


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    cores = {
        pool.get("architecture", "?") for pool in threadpool_info() if pool["user_api"] == "blas"
    }
    processor = names[0] if names else platform.processor()
    return {"processor": processor, "build": ml.KERNEL_BUILD, "BLAS core": ", ".join(sorted(cores))}


def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info["mimolearn"] = machine()


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write("; ".join(f"{name}: {value}" for name, value in machine().items()))
    write("| Case | Ours (ms) | Against | Its time over ours | Target |\n|---|---|---|---|---|")
    for case, routes in RESULTS.items():
        ours = routes.get(OURS, (None,))[0]
        for route, (seconds, target) in routes.items():
            if ours and route != OURS:
                ratio = seconds / ours
                verdict = f"{target:.3g}" + " MISSED" * (ratio < target) if target else ""
                write(f"| {case} | {ours * 1e3:.3g} | {route} | {ratio:.3g} | {verdict} |")
