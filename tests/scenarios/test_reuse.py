"""Trials are reused by any scenario that they fit, and by no other."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

from mimolearn.narrowband.trial import Trial
from mimolearn.scenarios import (
    Scenario,
    ScenarioResult,
    load_scenario,
    points,
    records,
    run_scenario,
)

SAVED = Path(__file__).parent / "saved/v1"
ZF, ELM = {"type": "zf"}, {"type": "natural_elm", "front_end": {"bits": 5}}
FIRST = {  # 2 SNRs, 2 resolutions, 2 receivers and 3 trials
    "sweep": {"snr_db": [0, 3], "bits": [2, 4]},
    "channel": {"antennas": 6, "users": 2},
    "frames": {"pilot_length": 30, "data_length": 60, "position_bins": 2},
    "stopping": {"trials": 3},
    "receivers": [ZF, ELM],
}


def uniform(folder):
    return load_scenario(folder / "sweep.toml", sampling="uniform")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    return run_scenario(Scenario(FIRST), tmp_path_factory.mktemp("first")).files[0].parent


@pytest.fixture
def ran(monkeypatch):
    """The SNR of each trial that is really run. Figures are left empty, which is quicker."""
    snrs, run = [], Trial.run
    monkeypatch.setattr(Trial, "run", lambda *given: snrs.append(given[1]) or run(*given))
    monkeypatch.setattr(ScenarioResult, "plot", lambda *given: Figure((1, 1)))
    return snrs


@pytest.mark.parametrize(
    ("change", "new"),
    [
        ({"stopping": {"trials": 5}}, 16),
        ({"stopping": {"trials": 2}}, 0),
        ({"stopping": {"trials": 9, "min_trials": 3, "target_errors": 1}}, 0),
        ({"sweep": {"snr_db": [-2, 3, 0], "bits": [2, 4]}}, 12),
        (
            {"sweep": {"snr_db": [0, 3], "bits": [3, 4, 2]}},
            12,
        ),  # they help to choose the ELM's draws too
        ({"sampling": "uniform"}, 24),
        ({"plot": ["ber", "rate"]}, 0),
        ({"sweep": {"snr_db": 3}, "front_end": {"bits": 4}}, 0),
        ({"receivers": [{"type": "mmse"}, ELM, ZF | {"name": "renamed"}]}, 12),
        ({"receivers": [ZF, ELM | {"ridge": 2}]}, 12),
        ({"receivers": [ZF | {"pilot_length": 20}, ELM]}, 12),
        ({"front_end": {"load": 2}}, 24),
        ({"seed": 2}, 24),
        ({"dtype": "complex64"}, 24),
        ({"modulation": "qpsk"}, 24),
        ({"amplifier": {"type": "rapp"}}, 24),
        ({"channel": FIRST["channel"] | {"rays": 2}}, 24),
        ({"frames": FIRST["frames"] | {"position_bins": 3}}, 24),
    ],
)
def test_only_new_trials_run(first_run, ran, tmp_path, change, new):
    shutil.copytree(first_run, tmp_path, dirs_exist_ok=True)
    scenario = Scenario(FIRST | change)
    result = run_scenario(scenario, tmp_path)
    assert len(ran) == new
    assert result.resumed == result.to_frame()["trials"].sum() - new
    assert result.results == run_scenario(scenario).results


def test_weighted_trials_resume_with_their_weights(ran, tmp_path):
    run_scenario(Scenario(FIRST | {"stopping": {"trials": 7}}), tmp_path)
    longer = Scenario(FIRST | {"stopping": {"trials": 9}})
    result = run_scenario(longer, tmp_path)
    assert (result.resumed, len(ran)) == (56, 72)
    assert result.results == run_scenario(longer).results


def test_a_folder_outlives_the_one_that_it_drew_on(ran, tmp_path):
    first = run_scenario(Scenario(FIRST), tmp_path)
    longer = Scenario(FIRST | {"stopping": {"trials": 4}})
    run_scenario(longer, tmp_path)
    shutil.rmtree(tmp_path / f"ser-{first.id}")
    assert run_scenario(longer, tmp_path).resumed == len(ran) == 32


@pytest.mark.parametrize("edit", [(b'"rays": 5', b'"rays": 2'), (b"{", b"["), (b": 2,", b": 9,")])
def test_another_folder_with_a_spoilt_record_is_left_alone(ran, tmp_path, edit):
    path = tmp_path / f"ser-{run_scenario(Scenario(FIRST), tmp_path).id}" / "scenario.json"
    path.write_bytes(spoilt := path.read_bytes().replace(*edit, 1))
    other = Scenario(FIRST | {"channel": FIRST["channel"] | {"rays": 2}})
    assert run_scenario(other, tmp_path).resumed == 0
    assert path.read_bytes() == spoilt


def test_a_new_version_resumes_and_new_numerics_do_not(ran, tmp_path, monkeypatch):
    run_scenario(Scenario(FIRST), tmp_path)
    monkeypatch.setattr(records, "version", lambda name: "9.0")
    result = run_scenario(Scenario(FIRST), tmp_path)
    assert (result.resumed, result.files[0]) == (24, tmp_path / "ser.csv")
    monkeypatch.setattr(points, "NUMERICS", 99)
    assert run_scenario(Scenario(FIRST | {"stopping": {"trials": 4}}), tmp_path).resumed == 0


def test_a_finished_folder_of_format_1_opens_whole(ran, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "version", lambda name: "9.0")
    shutil.copytree(SAVED, tmp_path, dirs_exist_ok=True)
    (folder,) = tmp_path.glob("ser-*")
    result = run_scenario(uniform(tmp_path), tmp_path)
    assert (result.resumed, result.saved_by, ran) == (32, "0.1.0", [])
    assert list(tmp_path.glob("ser-*")) == [folder]
    assert json.loads((folder / "scenario.json").read_text())["format"] == 1
    for name in ("ser.csv", "ser_by_position.csv"):
        now, then = (pd.read_csv(root / folder.name / name) for root in (tmp_path, SAVED))
        pd.testing.assert_frame_equal(now[then.columns], then)


def test_an_unfinished_one_is_kept_but_not_mixed_with_new_trials(ran, tmp_path):
    shutil.copytree(SAVED, tmp_path, dirs_exist_ok=True)
    (log,) = tmp_path.glob("ser-*/*.log")
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[5:]))
    before = {path: path.read_bytes() for path in log.parent.iterdir()}
    result = run_scenario(uniform(tmp_path), tmp_path)
    assert (result.resumed, result.saved_by, len(ran)) == (0, None, 32)
    assert {path: path.read_bytes() for path in log.parent.iterdir()} == before


def test_trials_serve_no_other_measured_channels(ran, tmp_path):
    shutil.copytree(SAVED, tmp_path, dirs_exist_ok=True)
    channels = tmp_path / "channels.npy"
    channels.write_bytes(channels.read_bytes()[:-4] + bytes(4))
    assert run_scenario(uniform(tmp_path), tmp_path).resumed == 0


def test_the_counts_are_still_those_of_this_revision(each_build):
    """If a change of counts is meant, raise the revision in `scenarios.points`."""
    now = run_scenario(uniform(SAVED)).to_frame()
    assert (points.NUMERICS, points.RECEIVER_NUMERICS) == (4, {})
    assert now.errors[now.receiver != "inf"].tolist() == [250, 137, 255, 145, 220, 145, 231, 150]
