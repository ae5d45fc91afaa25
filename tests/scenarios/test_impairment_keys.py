import numpy as np
import pytest

import mimolearn as ml
from mimolearn.scenarios import Scenario, parts, run_scenario

QAM = ml.qam(16)
SMALL = {
    "sweep": {"snr_db": 8},
    "channel": {"type": "rayleigh", "antennas": 8, "users": 2},
    "frames": {"data_length": 100},
    "stopping": {"trials": 2},
    "receivers": [{"type": "mmse"}],
}


def test_the_keys_count_as_in_simulate(tmp_path, noise):
    np.save(tmp_path / "own.npy", own := noise(0, 20, 2))
    transmitters = {
        "user_power_db": [3, -3],
        "carrier_offset": 1e-4,
        "phase_noise_deg": [0.2, 0],
        "iq_amplitude_db": 0.5,
        "iq_phase_deg": [2, -2],
    }
    frames = {"pilots": "Hadamard", "pilot_length": 16, "data_length": 100}
    document = SMALL | {
        "transmitters": transmitters,
        "interferer": [{"power_db": -9}, {"power_db": -12, "angle_deg": 10}],
        "frames": frames,
        "receivers": [{"type": "mmse"}, {"type": "mmse", "name": "own", "pilots": "own.npy"}],
    }
    others = [ml.Interferer(**each) for each in document["interferer"]]
    channel = ml.RayleighChannel(8, 2)
    uplink = ml.Uplink(constellation=QAM, channel=channel, interferer=others, **transmitters)
    receivers = {"mmse": ml.MMSE(QAM), "own": ml.Entry(ml.MMSE(QAM), pilots=own)}
    expected = ml.simulate(uplink, receivers, 8, trials=2, rng=1, **frames)
    assert run_scenario(Scenario(document, tmp_path)).results == [expected]


def test_own_pilots_count_by_content_not_by_name(tmp_path, noise):
    def run(file, pilots, trials=2):
        np.save(tmp_path / file, pilots)
        changes = {"frames": {"pilots": file, "data_length": 100}, "stopping": {"trials": trials}}
        return run_scenario(Scenario(SMALL | changes, tmp_path), tmp_path / "out")

    first = run("a.npy", noise(0, 20, 2))
    assert first.to_frame()["pilot_length"].tolist() == [20]
    renamed = run("b.npy", np.asfortranarray(noise(0, 20, 2)))
    assert (renamed.id, renamed.resumed) == (first.id, 2)
    assert run("a.npy", noise(0, 20, 2), trials=3).resumed == 2
    assert run("a.npy", noise(1, 20, 2)).resumed == 0


def test_spelled_out_defaults_are_no_change():
    frames = {"data_length": 100, "pilots": "random", "pilot_length": 3000}
    spelled = {"frames": frames, "transmitters": {"user_power_db": 0}, "interferer": []}
    assert Scenario(SMALL | spelled).id == Scenario(SMALL).id
    assert Scenario(SMALL | {"interferer": {}}).uplinks[0].interferer == [ml.Interferer()]


def test_a_list_of_bits_reaches_the_front_end(monkeypatch):
    given = []
    monkeypatch.setattr(parts, "FrontEnd", lambda bits, *rest: given.append(bits))
    receivers = [{"type": "mmse", "front_end": {"bits": [2, 3]}}]
    Scenario(SMALL | {"front_end": {"bits": [1, 8]}, "receivers": receivers})
    assert given == [(1, 8), (2, 3)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"transmitters": {"user_power_db": [1, 2, 3]}}, r"\[transmitters\].*3 values for 2 users"),
        ({"transmitters": {"carrier_offset": "0.1"}}, "carrier_offset must be a number"),
        ({"transmitters": {"phase_noise": 1}}, "mean 'phase_noise_deg'"),
        ({"user_power_db": [0, 1]}, r"belongs in \[transmitters\]"),
        ({"power_db": 1}, r"belongs in \[\[interferer\]\]"),
        ({"interferer": [{"angle_deg": 100}]}, r"\[\[interferer\]\]: angle_deg must be at most"),
        ({"interferer": 3}, r"\[\[interferer\]\]: expected one table"),
        ({"frames": {"pilots": "hadamad"}}, "mean 'hadamard'"),
        ({"frames": {"pilots": 100}}, "pilots must be a name"),
        ({"frames": {"pilots": "none.npy"}}, "none.npy does not exist"),
        ({"frames": {"pilots": "dft", "pilot_length": 1}}, "pilot_length must be at least 2"),
        ({"receivers": [{"type": "mmse", "pilots": "wide.npy"}]}, "'mmse'.*2 columns"),
        ({"front_end": {"bits": [1, 17]}}, "bits must be from 1 to 16"),
        ({"front_end": {"bits": [1, np.inf]}}, "not inf"),
    ],
)
def test_a_mistake_names_its_cause(tmp_path, change, cause):
    np.save(tmp_path / "wide.npy", np.eye(3))
    with pytest.raises(ml.InputError, match=cause):
        Scenario(SMALL | change, tmp_path)
