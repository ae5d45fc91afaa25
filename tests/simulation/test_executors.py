"""Where trials run. Killed workers and lost schedulers are in scenarios/test_running.py."""

from contextlib import closing
from functools import partial

import joblib
import pytest

import mimolearn as ml
from mimolearn.simulation import cluster

QAM = ml.qam(16)
UPLINK = ml.Uplink(constellation=QAM, channel=ml.RayleighChannel(8, 2))
SIZES = {"pilot_length": 20, "data_length": 100, "trials": 10**6, "target_errors": 1, "rng": 0}
sweep = partial(ml.simulate, UPLINK, {"ZF": ml.ZeroForcing(QAM)}, [0, 3], **SIZES)


def threaded_client(workers):
    distributed = pytest.importorskip("distributed")
    local = {"processes": False, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return distributed.Client(
        n_workers=workers, threads_per_worker=2, protocol="tcp://", set_as_default=False, **local
    )


@pytest.fixture(scope="module")
def client():
    with threaded_client(1) as client:
        yield client


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_a_callers_joblib_backend_changes_no_count(backend):
    with joblib.parallel_config(backend=backend):
        inside = sweep(jobs=2)
    assert inside == sweep()


def test_a_cluster_stops_early_with_the_same_counts(client):
    assert sweep(client=client) == sweep()


def test_a_cluster_is_given_only_a_few_calls_ahead(client):
    numbers = iter(range(1000))
    with closing(cluster.completed_on(client, (partial(int, n) for n in numbers))) as results:
        seen = {next(results) for _ in range(10)}
    assert len(seen) == 10 <= next(numbers) <= 10 + 2 * 2


def test_a_trials_own_error_comes_back_from_a_cluster(client):
    with pytest.raises(ml.InputError, match=r"'ZF' at .* too few"):
        sweep(client=client, pilot_length=1)
    with pytest.raises(ZeroDivisionError, match="in <lambda>"):
        ml.simulate(UPLINK, {"mine": lambda truth: 1 / 0}, 0, client=client)


def test_a_cluster_without_workers_is_an_error(monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.1)
    with threaded_client(0) as empty, pytest.raises(ConnectionError, match="has no worker"):
        sweep(client=empty)
