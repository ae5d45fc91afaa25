"""Times each route of a case on one thread, and prints the peers' times over ours.

pytest-benchmark times and saves each route alone. A shared machine's speed drifts between them,
so for the ratios the routes of a case are run again, taking turns.
"""

import json
import platform
import statistics
import timeit
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mimolearn as ml

OURS = "mimolearn"
CASES = {}
SECONDS_A_CASE = 2.0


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
            CASES.setdefault(case, {})[route] = (call, benchmark.stats["min"], share, target)
        return result

    return run


def pytest_addoption(parser):
    parser.addoption("--ratios", type=Path, help="a file for the table's rows, as JSON")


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
    rows = []
    for case, routes in CASES.items():
        if OURS not in routes:
            continue
        times = in_turns(routes)
        for route, (*_, target) in routes.items():
            if route != OURS:
                ratio = statistics.median(
                    b / a for a, b in zip(times[OURS], times[route], strict=True)
                )
                verdict = f"{target:.3g}" + " MISSED" * (ratio < target) if target else ""
                ours = statistics.median(times[OURS]) * 1e3
                write(f"| {case} | {ours:.4g} | {route} | {ratio:.3g} | {verdict} |")
                rows.append([case, ours, route, ratio])
    if path := terminalreporter.config.getoption("ratios"):
        path.write_text(json.dumps(rows))


def in_turns(routes):
    """Each route's seconds in each round. A quick one is repeated, so that its data is in cache."""
    times, spent = {route: [] for route in routes}, timeit.default_timer()
    with threadpool_limits(1):
        while len(times[OURS]) < 3 or timeit.default_timer() - spent < SECONDS_A_CASE:
            for route, (call, seconds, share, _) in routes.items():
                repeats = 3 if seconds < 0.03 else 1
                times[route].append(min(timeit.repeat(call, number=1, repeat=repeats)) / share)
    return times
