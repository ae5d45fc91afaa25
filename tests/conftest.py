import gc
from contextlib import contextmanager

import numpy as np
import pytest
from data_sets import DATA
from hypothesis import settings
from threadpoolctl import threadpool_limits

import mimolearn as ml
from mimolearn import _kernels

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """Spare the garbage collector from scanning the imported libraries again and again."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def small_problems_on_one_thread():
    """On a busy machine, BLAS threads that wait for each other triple the suite's time."""
    with threadpool_limits(1), pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # for the processes that tests start
        yield


@pytest.fixture(params=_kernels.RUNNABLE)
def each_build(request, monkeypatch):
    """Run the test once on every build that this processor can run."""
    for family in _kernels.FAMILIES:
        monkeypatch.setattr(_kernels, family, _kernels.load(family, request.param))


@pytest.fixture
def rough_localizers(monkeypatch):
    """Fewer folds, trees, tuning steps and grid points, for tests of conventions, not accuracy."""
    for constant, value in {
        "ensemble.holdout.PARTS": 2,
        "ensemble.holdout.QUERY_ROWS": 15,
        "ensemble.candidates.TREES": 3,
        "radio_map.field.PATCHES": 3,
        "radio_map.model.HELD_OUT_QUERIES": 10,
        "radio_map.model.TEMPERINGS": (1.0, 0.5),
        "radio_map.places.ROUGH_CELLS": 100,
        "radio_map.search.MAX_TABLE_ENTRIES": 3000,
        "radio_map.trend.ROUNDS": 5,
    }.items():
        monkeypatch.setattr(f"mimolearn.positioning.{constant}", value)


@pytest.fixture
def file_size_limit():
    """Make writes past a size fail inside a block, as they do on a full disk."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limit(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limit


@pytest.fixture(scope="session")
def measured():
    """Find a file of the measured data sets, which are not part of the repository."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"the measured data set {name} is not in $MIMOLEARN_DATA")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def noise():
    """Make unit-power complex Gaussian arrays from a seed."""

    def make(seed, *shape):
        return np.random.default_rng(seed).normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]

    return make


@pytest.fixture(scope="session")
def small_link():
    """Start a link that is small enough for quick tests; keywords replace parts of it."""

    def start(snr_db=15, rng=0, antennas=24, users=3, **parts):
        defaults = {
            "constellation": ml.qam(16),
            "amplifier": ml.Saleh(backoff_db=9),
            "channel": ml.RayleighChannel(antennas, users),
            "front_end": ml.FrontEnd(6, bias=0.1),
        }
        return ml.Uplink(**defaults | parts).start(snr_db, rng)

    return start
