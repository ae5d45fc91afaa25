"""Each tutorial runs in an empty folder, draws its pictures and shows what its text says."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

RUNNER = runpy.run_path(str(Path(__file__).parents[1] / "docs/tutorials/run.py"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: RUNNER["run"](RUNNER["PAGES"][name])


def is_picture(name):
    return Path(name).read_bytes().startswith(b"\x89PNG")


def test_from_a_recording_to_symbols(run):
    made = run("recording")
    np.testing.assert_array_equal(np.load("indices.npy"), np.load("sent.npy"))
    np.testing.assert_allclose(made["aware"].frame_starts, [700, 2620, 4540], atol=2)
    assert made["linear"].symbol_errors.min() > 100 and not made["aware"].symbol_errors.any()
    assert is_picture("users.png")


def test_from_a_question_to_a_figure(run):
    table = run("figure")["table"]

    def cost_db(receiver):
        curves = table.query("receiver == @receiver").groupby("swept_bits")
        two, six = (np.interp(-np.log(2e-3), -np.log(each.ser), each.snr_db) for _, each in curves)
        return two - six

    assert cost_db("Bussgang LMMSE") == pytest.approx(5, abs=0.7)
    assert cost_db("Hardware-aware") == pytest.approx(2.5, abs=0.5)
    assert is_picture("results/ser.png") and is_picture("bits.png")


def test_from_a_survey_to_a_tracked_path(run):
    errors = run("survey")["errors"]
    assert list(errors.values()) == pytest.approx([5.5, 3, 1.5], rel=0.2)
    assert pd.read_csv("path.csv").error_m.mean() == pytest.approx(errors["smoothed"], abs=0.01)
    assert is_picture("path.png")
