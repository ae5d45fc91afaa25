"""Stopping and resuming, with real processes and a real Dask cluster on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd
import pytest
from matplotlib.figure import Figure

import mimolearn as ml
from mimolearn.cli import main
from mimolearn.scenarios import ScenarioResult, load_scenario, run_scenario
from mimolearn.scenarios.journal import Journal

LONG = """\
sweep = { snr_db = [-8, -2], users = [2, 3] }
channel = { type = "rayleigh", antennas = 16 }
frames = { pilot_length = 100, data_length = 4000 }
stopping = { trials = 60, target_errors = 200_000 }
receivers = [{ type = "trained_zf" }, { type = "mmse", informed = true }]
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenario") / "long.toml"
    path.write_text(LONG)
    return path


@pytest.fixture(scope="module")
def unbroken(path):
    result = run_scenario(path, path.parent)
    assert result.to_frame()["trials"].nunique() > 1  # some points stop early
    return result.files[0].read_bytes()


@pytest.fixture
def empty_figures(monkeypatch):
    """In this process, since drawing takes as long as the trials."""
    monkeypatch.setattr(ScenarioResult, "plot", lambda self: Figure((1, 1)))


@pytest.fixture
def start(path, tmp_path, empty_figures):
    started = []

    def start(*options, out=tmp_path):
        command = [sys.executable, "-m", "mimolearn", "ser", path, "--out", out, *options]
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(subprocess.Popen(command, start_new_session=True, **streams))
        signal.signal(signal.SIGINT, before)
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def wait_for_trials(folder, process):
    while sum(log.read_bytes().count(b"\n") for log in folder.glob("*/*.log")) < 20:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


@posix
@pytest.mark.parametrize("how", ["ctrl-c", "kill -9"])
def test_a_stopped_run_resumes_and_leaves_no_worker(start, path, tmp_path, unbroken, how):
    process = start("--jobs", "2")
    wait_for_trials(tmp_path, process)
    if how == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.kill()
    # Workers hold the pipe, so it ends only when they are all gone.
    errors = process.communicate(timeout=30)[1]
    if how == "ctrl-c":
        assert (process.returncode, errors.strip()) == (130, "mimolearn: interrupted")
    assert not (tmp_path / "ser.csv").exists()
    assert run_scenario(path, tmp_path, jobs=1).resumed >= 20
    assert (tmp_path / "ser.csv").read_bytes() == unbroken


@posix
def test_two_runs_can_share_a_folder(start, path, tmp_path, unbroken):
    assert [run.wait(120) for run in [start("--jobs", "1"), start("--jobs", "1")]] == [0, 0]
    assert (tmp_path / "ser.csv").read_bytes() == unbroken
    logs = sorted(tmp_path.glob("*/*.log"))
    assert run_scenario(path, tmp_path).files[0].read_bytes() == unbroken
    assert sorted(tmp_path.glob("*/*.log")) == logs  # nothing was run again


def test_torn_damaged_and_foreign_records_are_run_again(path, tmp_path, empty_figures):
    scenario, other = load_scenario(path, trials=2), load_scenario(path, trials=2, seed=9)
    expected = run_scenario(scenario, tmp_path).results
    run_scenario(other, tmp_path)
    (log,), (foreign,) = (tmp_path.glob(f"ser-{s.id}/*.log") for s in (scenario, other))
    log.write_bytes(log.read_bytes().replace(b",0,[", b",0,[1", 1)[:-9])
    foreign.rename(log.with_name("trials-0.log"))
    result = run_scenario(scenario, tmp_path)
    assert (result.resumed, result.results) == (14, expected)


def test_another_scenario_leaves_old_results_alone(path, tmp_path, capsys):
    command = ["ser", str(path), "--trials", "1", "--jobs", "1", "--out", str(tmp_path)]
    assert main(command) == 0
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    assert main([*command, "--seed", "2"]) == 0
    folder = tmp_path / f"ser-{load_scenario(path, trials=1, seed=2).id}"
    assert f"Wrote {folder / 'ser.csv'}" in capsys.readouterr().err
    origin = pd.read_csv(folder / "ser.csv").loc[0, ["scenario", "seed", "version"]]
    assert origin.tolist() == [folder.name, 2, ml.__version__]
    assert main(command) == 0
    assert f"Wrote {tmp_path / 'ser.csv'}" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in before} == before

    record = json.loads((folder / "scenario.json").read_text())
    assert record["scenario"]["channel"]["antennas"] == 16
    (folder / "scenario.json").write_text(json.dumps(record | {"format": 3}))
    assert main([*command, "--seed", "2"]) == 2
    assert "has format 3" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["ser.csv", "ser.png"])
def test_a_users_own_file_is_not_replaced(path, tmp_path, empty_figures, name):
    (tmp_path / name).write_text("mine")
    files = run_scenario(load_scenario(path, trials=1), tmp_path).files
    assert [file.read_text() for file in tmp_path.glob("ser.*")] == ["mine"]
    assert files[0].parent.parent == tmp_path


@pytest.fixture
def cluster():
    """A scheduler's address and process, and two worker processes that nothing restarts."""
    distributed = pytest.importorskip("distributed")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--no-nanny", "--nthreads", "1"]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *local], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", str(port)], worker, worker)
    ]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, *processes
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                process.kill()
            process.wait()


@posix
def test_a_cluster_survives_a_killed_worker_and_a_lost_scheduler_loses_nothing(
    cluster, start, path, tmp_path, unbroken, monkeypatch
):
    address, scheduler, worker, _ = cluster
    append, finished = Journal.append, []

    def kill_midway(journal, trials):
        append(journal, trials)
        finished.extend(trials)
        if len(finished) >= 20 and worker.poll() is None:
            worker.kill()
            assert not (tmp_path / "ser.csv").exists()

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", kill_midway)
        assert main(["ser", str(path), "--out", str(tmp_path), "--scheduler", address]) == 0
    assert worker.wait(10) == -signal.SIGKILL
    assert (tmp_path / "ser.csv").read_bytes() == unbroken

    out = tmp_path / "second"
    process = start("--scheduler", address, out=out)
    wait_for_trials(out, process)
    scheduler.kill()
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 2, errors
    assert "Dask" in errors.splitlines()[-1]
    assert run_scenario(path, out).files[0].read_bytes() == unbroken


def test_an_unreachable_scheduler_is_one_line(start, tmp_path):
    pytest.importorskip("distributed")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        process = start("--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        (line,) = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 2
    assert "cannot reach a Dask scheduler" in line
    assert list(tmp_path.iterdir()) == []
