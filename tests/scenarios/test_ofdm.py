"""Scenarios with a [grid]."""

import numpy as np
import pandas as pd
import pytest

import mimolearn as ml
from mimolearn import catalogue, ofdm
from mimolearn.scenarios import Scenario, run_scenario

QAM = ml.qam(16)
SMALL = {
    "sweep": {"snr_db": 12},
    "grid": {"prbs": 2},
    "channel": {"antennas": 4, "users": 2},
    "stopping": {"trials": 1},
    "receivers": [{"type": "lmmse"}],
}


def test_a_scenario_equals_simulate_on_workers_and_resumes(tmp_path):
    document = SMALL | {
        "sweep": {"snr_db": 12, "backoff_db": [6, 12]},
        "grid": {"prbs": 2, "slot": 19, "dmrs_ports": [0, 2]},
        "channel": SMALL["channel"] | {"delays_s": [0, 1e-6], "powers_db": [0, -3]},
        "amplifier": {"type": "rapp"},
        "transmitters": {"oversampling": 3, "user_power_db": [0, 2]},
        "front_end": {"bits": 5},
        "frames": {"frames": 2},
    }
    first = run_scenario(Scenario(document), tmp_path, jobs=2)
    uplink = ofdm.Uplink(
        grid=[
            ofdm.nr_grid(prbs=2, users=2, constellation=QAM, slot=slot, dmrs_ports=[0, 2])
            for slot in (19, 0)
        ],
        channel=ml.MultipathChannel(4, 2, delays_s=[0, 1e-6], powers_db=[0, -3]),
        amplifier=ml.Rapp(6),
        front_end=ml.FrontEnd(5),
        oversampling=3,
        user_power_db=[0, 2],
    )
    receivers = {"lmmse": lambda truth: ofdm.LMMSE(truth.grid)}
    row = ml.simulate(uplink, receivers, 12, frames=2, trials=1, rng=1).rows[0]
    assert first.row("lmmse", backoff_db=6) == row

    again = run_scenario(Scenario(document), tmp_path)
    assert again.resumed == 2 and again.to_frame().equals(first.to_frame())
    table = pd.read_csv(tmp_path / "ser.csv")
    assert table["aclr_db_user_1"][0] == pytest.approx(row.aclr_db_by_user[1])
    assert table["aclr_db"][1] > table["aclr_db"][0] + 10


@pytest.mark.parametrize("part", catalogue.OFDM_RECEIVERS, ids=lambda part: part.name)
def test_each_catalogued_receiver_runs(part):
    tables = {"receivers": [{"type": part.name}], "front_end": {"bits": 5}, "frames": {"frames": 2}}
    assert (
        run_scenario(Scenario(SMALL | tables | {"sweep": {"snr_db": 25}})).row(part.name).ser < 0.01
    )


def test_files_of_a_grid_and_impulse_responses_count_by_their_content(tmp_path, noise):
    grid = ofdm.nr_grid(prbs=2, users=2, constellation=QAM)
    arrays = {name: getattr(grid, name) for name in ("pilots", "data", "prefix", "spacing_hz")}
    responses = {"gains": noise(0, 3, 4, 2, 2), "delays_s": [0, 2e-7]}
    np.savez(tmp_path / "grid.npz", **arrays)
    np.savez(tmp_path / "paths.npz", **responses)
    document = SMALL | {
        "grid": {"file": "grid.npz"},
        "channel": {"type": "impulse_responses", "file": "paths.npz"},
    }
    first = run_scenario(Scenario(document, tmp_path), tmp_path)
    uplink = ofdm.Uplink(grid=grid, channel=ml.ImpulseResponses(**responses))
    assert first.results[0] == ml.simulate(uplink, {"lmmse": ofdm.LMMSE(grid)}, 12, trials=1, rng=1)
    assert run_scenario(Scenario(document, tmp_path), tmp_path).resumed == 1
    np.savez(tmp_path / "grid.npz", **arrays | {"spacing_hz": 15e3})
    other_grid = Scenario(document, tmp_path).id
    np.savez(tmp_path / "paths.npz", **responses | {"delays_s": [0, 3e-7]})
    assert len({first.id, other_grid, Scenario(document, tmp_path).id}) == 3


def test_the_slot_and_the_channel_can_be_swept():
    sweep = {"snr_db": 0, "prbs": [2, 3], "users": 3, "speed_kmh": 30, "delay_spread_s": 1e-7}
    uplinks = Scenario(SMALL | {"sweep": sweep, "grid": {}, "channel": {}}).uplinks
    assert [len(each.grids[0].used) for each in uplinks] == [24, 36]
    assert uplinks[0].channel == ml.MultipathChannel(64, 3, "TDL-C", 1e-7, 30)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"frames": {"pilot_length": 5}}, r"\[frames\]: pilot_length means nothing for OFDM"),
        ({"sweep": {"snr_db": 0, "pilot_length": 5}}, "pilot_length means nothing for OFDM"),
        ({"receivers": [{"type": "lmmse", "pilots": "dft"}]}, "pilots means nothing for OFDM"),
        ({"receivers": [{"type": "zf"}]}, "for narrowband uplinks.*lmmse"),
        ({"grid": None}, r"'lmmse' is for OFDM, which needs a \[grid\]"),
        ({"grid": None, "channel": {"type": "multipath"}}, "'multipath' is for OFDM"),
        ({"grid": {"users": 2}}, r"belongs in \[channel\]"),
        ({"grid": {"prbs": 300}}, r"\[grid\]: prbs must be"),
        ({"grid": {"file": "none.npz"}}, "does not exist"),
        ({"grid": {"file": "none.npz", "prbs": 2}}, "remove prbs or file"),
        ({"grid": {"file": "a.npz"}, "sweep": {"snr_db": 0, "prbs": 2}}, "only with the NR"),
        ({"transmitters": {"oversampling": 0}}, "oversampling must be"),
        ({"channel": {"profile": "TDL-Z"}}, r"\[channel\]: unknown profile"),
        ({"prbs": 4}, r"belongs in \[grid\]"),
        ({"channel": {"type": "impulse_responses", "antennas": 4}}, "with type .*multipath"),
        ({"channel": {"type": "rayleigh", "speed_kmh": 4}}, "with type ray or multipath"),
        ({"plot": "nmse"}, "OFDM sweep does not measure"),
    ],
)
def test_mistakes_are_named(tables, words):
    with pytest.raises(ml.InputError, match=words):
        Scenario(SMALL | tables)
