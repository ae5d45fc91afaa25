from pathlib import Path

import pytest
from hypothesis import settings

from mimolearn import _kernels

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(params=_kernels.RUNNABLE)
def each_build(request, monkeypatch):
    """Run the test once on every build that this processor can run."""
    for family in ("uplink", "positioning"):
        monkeypatch.setattr(_kernels, family, _kernels.load(family, request.param))


@pytest.fixture(scope="session")
def measured():
    """Find a file of the measured data sets, which are not part of the repository."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"the measured data set ../shared/data/{name} is absent")
        return DATA / name

    return find
