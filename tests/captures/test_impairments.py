"""Ordinary impairments, on captures from plain NumPy: 16 x 4, 16-QAM and 15 dB unless said."""

from dataclasses import replace

import numpy as np
import pytest
from capture_accuracy import outcome
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_captures import Case, pilot_matrix, qam_points

import mimolearn as ml
from mimolearn.cli import main

QAM = ml.qam(16)
OURS = ["auto", "hardware-aware"]
CLASSES = [ml.TrackingReceiver, ml.HardwareAwareReceiver]
HARMLESS = {
    "own oscillators": Case(own_offsets=1e-3, power_spread_db=20, snr_db=20),
    "an interferer": Case(interferer_db=10),
    "a tone": Case(tone_db=0),
    "an echo": Case(echo_db=-6),
    "phase noise": Case(phase_noise_deg=1),
    "a large offset and DC": Case(common_offset=0.07, dc_db=0),
    "an interferer that leaves": Case(interferer_db=10, interferer_span=(-np.inf, 700)),
    "a spike and a gap in the pilots": Case(bursts=[(-40, 1, 30)], gaps=[(-90, 5)]),
    "all at once": Case(
        snr_db=18, own_offsets=5e-4, phase_noise_deg=0.5, interferer_db=5, rapp_backoff_db=3
    ),
    "long pilots with a constant column": Case(
        pilot_kind="dft", pilot_length=3000, common_offset=1e-4
    ),
}


def detected(case, seed=0, **options):
    received, pilots, truth = case.capture(seed)
    qam = ml.qam(case.order)
    return ml.detect(received, constellation=qam, pilots=pilots, truth=truth, **options), truth


def fitted(make, case, seed=0, **settings):
    received, pilots, truth = case.capture(seed)
    receiver = make(ml.qam(case.order), **settings).fit(received[: len(pilots)], pilots)
    return receiver, received[len(pilots) :], truth


def calibration(llr, truth, qam=QAM):
    """Bit errors over those that the LLRs predict, with room for a few either way."""
    predicted = np.exp(-np.logaddexp(0, np.abs(llr))).sum()
    return (np.sum((llr > 0) != qam.bits(truth)) + 10) / (predicted + 10)


@pytest.mark.parametrize("receiver", OURS)
@pytest.mark.parametrize("name", HARMLESS)
def test_the_command_makes_no_errors(name, receiver):
    result, _ = detected(HARMLESS[name], receiver=receiver)
    assert result.symbol_errors.sum() <= 1
    assert result.locked.all()
    assert not result.warnings


@pytest.mark.parametrize("make", CLASSES)
@pytest.mark.parametrize("name", HARMLESS)
def test_python_users_get_the_same(name, make):
    receiver, data, truth = fitted(make, HARMLESS[name], seed=1)
    indices, _, llr = receiver.detect_all(data)
    assert np.mean(indices != truth) < 1e-3
    assert 0.5 < calibration(llr, truth) < 1.5


@pytest.mark.parametrize("make", CLASSES)
def test_each_users_offset_is_measured(make):
    receiver, data, _ = fitted(make, Case(common_offset=0.02, own_offsets=1e-3))
    receiver.track(data)
    np.testing.assert_allclose(
        np.sort(receiver.carrier_offset_), 0.02 + np.linspace(-1e-3, 1e-3, 4), atol=2e-5
    )


@pytest.mark.parametrize("make", CLASSES)
def test_an_offset_costs_one_bit_detection_little(make):
    still = Case(64, 4, 16, 10, pilot_length=256, data_length=1000, bits=1)
    rates = []
    for case in (still, replace(still, common_offset=0.02, own_offsets=1e-3)):
        step = np.abs(case.capture(0)[0].real).max()
        receiver, data, truth = fitted(make, case, adc=ml.ADC(1, 2 * step))
        rates.append(np.mean(receiver.detect(data) != truth))
    assert rates[1] < 2 * rates[0] + 1e-3 < 0.03


@pytest.mark.parametrize("receiver", OURS)
@pytest.mark.parametrize(
    ("case", "rows"),
    [
        (Case(bursts=[(300, 1, 30)]), 1),
        (Case(bursts=[(300, 20, 20)], phase_noise_deg=0.3), 20),
        (Case(gaps=[(300, 20)], own_offsets=1e-3), 20),
        (Case(4, 4, 4, 35, bursts=[(300, 5, 30)]), 5),
    ],
)
def test_a_spike_or_a_gap_costs_its_own_rows(case, rows, receiver):
    result, truth = detected(case, receiver=receiver)
    wrong = np.flatnonzero((result.indices != truth).any(axis=1))
    assert set(wrong) <= set(range(300, 300 + rows))
    assert result.locked.all()
    assert 0.5 < calibration(result.llr, truth, ml.qam(case.order)) < 1.5


@pytest.mark.parametrize("receiver", OURS)
def test_a_long_gap_is_marked_and_lock_comes_back(receiver):
    result, truth = detected(Case(gaps=[(500, 300)]), receiver=receiver)
    assert result.lost[500:800].all()
    assert not result.lost[np.r_[:500, 1000:2000]].any()
    np.testing.assert_array_equal(result.indices[800:], truth[800:])
    assert "samples were dropped" in result.warnings[0]


@pytest.mark.parametrize("receiver", OURS)
def test_an_interferer_that_comes_costs_a_few_rows(receiver):
    case = Case(interferer_db=10, interferer_span=(700, np.inf))
    result, truth = detected(case, receiver=receiver)
    assert np.sum((result.indices != truth).any(axis=1)) < 40


def test_late_sampling_keeps_lock():
    result, _ = detected(Case(late=0.1))
    assert result.locked.all()
    assert result.ser.max() < 0.005


@pytest.mark.parametrize("receiver", [*OURS, "zf", "natural-elm"])
@pytest.mark.parametrize("order", [4, 16])
@pytest.mark.parametrize("gain", [0.5, 2, np.exp(1j * np.pi / 3)])
def test_a_step_is_recovered_or_marked(gain, order, receiver):
    result, truth = detected(Case(order=order, steps=[(1000, gain)]), receiver=receiver)
    assert np.mean((result.indices != truth) & ~result.lost) < 0.01
    assert not result.lost[:740].any()
    if receiver in OURS and np.isreal(gain):
        assert result.ser.max() < 0.015


@pytest.mark.parametrize("make", [*CLASSES, ml.MMSE])
def test_as_many_pilots_as_users(make):
    receiver, data, truth = fitted(make, Case(32, 8, 16, 4, "dft", 8))
    llr = receiver.llr(data)
    assert np.mean((llr > 0) != QAM.bits(receiver.detect(data))) < 1e-3
    assert 1 / 1.5 < calibration(llr, truth) < 1.5


@pytest.mark.parametrize("make", CLASSES)
@pytest.mark.parametrize("kind", ["hadamard", "zadoff-chu"])
def test_structured_pilots_at_one_bit(kind, make):
    case = Case(32, 8, 4, 10, kind, 32, 1000, bits=1)
    adc = ml.ADC(1, 2 * np.abs(case.capture(0)[0].real).max())
    receiver, data, truth = fitted(make, case, adc=adc)
    indices, _, llr = receiver.detect_all(data)
    assert np.mean(indices != truth) <= np.mean(fitted(ml.MMSE, case)[0].detect(data) != truth)
    assert np.abs(llr[(llr > 0) != ml.qam(4).bits(truth)]).max(initial=0) < 20


@pytest.mark.parametrize("seed", range(10))
def test_no_variance_collapses_at_one_bit(seed):
    qam, channel = ml.qam(4), ml.RayChannel(64, 2)
    uplink = ml.Uplink(constellation=qam, channel=channel, front_end=ml.FrontEnd(1))
    link = uplink.start(10, rng=seed)
    pilots, data = link.transmit(100), link.transmit(500)
    receiver = ml.HardwareAwareReceiver(qam, link.adc).fit(pilots.received, pilots.symbols)
    llr = receiver.llr(data.received)
    wrong = (llr > 0) != qam.bits(data.indices)
    assert receiver.detector_ == "ep"
    assert wrong.sum() <= 2  # the users of one draw overlap, and even the informed receiver errs
    assert np.abs(llr[wrong]).max(initial=0) < 10


def test_an_alias_of_the_offset_is_named():
    case = Case(pilot_kind="zadoff-chu", pilot_length=64, common_offset=0.2)
    result, _ = detected(case)
    assert not result.locked.any()
    assert any("ambiguous" in note and "+0.2" in note for note in result.notes)
    for settled, _ in (
        detected(case, carrier_offset=0.2),
        detected(replace(case, common_offset=1e-3)),
    ):
        assert settled.locked.all()
        assert not settled.symbol_errors.any()


@pytest.mark.parametrize("receiver", [*OURS, "zf"])
@pytest.mark.parametrize(("kind", "scale"), [("random", 3), ("random", 0.1), ("dft", 2**0.5)])
def test_pilots_on_another_scale(kind, scale, receiver):
    received, pilots, truth = Case(pilot_kind=kind).capture(0)
    result = ml.detect(received, constellation=QAM, pilots=scale * pilots, receiver=receiver)
    np.testing.assert_array_equal(result.indices, truth)
    assert f"scale is {scale:.4g} times" in result.notes[-1]


def test_pilots_that_were_sent_boosted_are_left_alone():
    rng, case = np.random.default_rng(0), Case()
    pilots, truth = 2 * pilot_matrix(rng, "random", 128, 4, 16), rng.integers(16, size=(500, 4))
    received = case.received(rng, np.vstack([pilots, qam_points(16)[truth]]))
    result = ml.detect(received, constellation=QAM, pilots=pilots)
    np.testing.assert_array_equal(result.indices, truth)


@pytest.mark.parametrize("receiver", [*OURS, "zf"])
def test_a_slip_that_later_pilots_reveal(receiver, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    pilots, truth = pilot_matrix(rng, "random", 128, 4, 16), rng.integers(16, size=(4, 1000, 4))
    sent = np.vstack([np.vstack([pilots, qam_points(16)[frame]]) for frame in truth])
    received = Case(steps=[(1500, 1j)]).received(rng, sent)
    result = ml.detect(
        received, constellation=QAM, pilots=pilots, data_length=1000, receiver=receiver
    )
    second = np.arange(4000) // 1000 == 1
    np.testing.assert_array_equal(result.lost.all(axis=1), second)
    np.testing.assert_array_equal(result.indices[~second], np.vstack(truth)[~second])
    assert np.abs(result.llr[second]).max() < 2
    np.savez("r", received=received, pilots=pilots)
    options = f"--pilots r.npz --modulation 16qam --data-length 1000 --receiver {receiver}"
    assert main(["detect", "r.npz", *options.split()]) == 1
    assert "The next pilots contradict" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["dft", "hadamard", "zadoff-chu"])
@pytest.mark.parametrize("lead", [0, 300])
@pytest.mark.parametrize(
    "case", [Case(32, 6, snr_db=6, interferer_db=6), Case(8, 1, tone_db=3), Case(own_offsets=2e-3)]
)
def test_the_start_of_tones_and_chirps_is_exact(case, lead, kind):
    rng = np.random.default_rng(lead)
    pilots = pilot_matrix(rng, kind, 128, case.users, 16)
    truth = rng.integers(16, size=(700, case.users))
    sent = np.vstack([np.zeros((lead, case.users)), pilots, qam_points(16)[truth]])
    result = ml.detect(case.received(rng, sent), constellation=QAM, pilots=pilots)
    assert result.frame_starts.tolist() == [lead]
    assert np.mean(result.indices != truth) < 0.01


def test_offsets_far_apart_are_no_missing_user():
    assert not detected(Case(own_offsets=6e-3))[0].symbol_errors.any()


def test_a_user_that_is_not_heard_costs_only_itself():
    rng = np.random.default_rng(0)
    pilots, truth = pilot_matrix(rng, "random", 128, 4, 16), rng.integers(16, size=(500, 4))
    received = Case().received(rng, np.vstack([pilots, qam_points(16)[truth]]) * [1, 1, 0, 1])
    result = ml.detect(received, constellation=QAM, pilots=pilots, truth=truth)
    assert result.locked.tolist() == (result.ser == 0).tolist() == [True, True, False, True]
    assert "not heard" in result.warnings[-1]


@pytest.mark.parametrize("make", CLASSES)
@pytest.mark.parametrize("case", [Case(snr_db=5), Case(8, 6, snr_db=14), Case(interferer_db=5)])
def test_the_error_variance_is_as_measured(case, make):
    receiver, data, truth = fitted(make, case)
    measured = np.mean(np.abs(receiver.equalize(data[:300]) - QAM.points[truth[:300]]) ** 2, axis=0)
    np.testing.assert_allclose(receiver.error_var_, measured, rtol=0.5)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 900), max_size=4))
def test_trouble_does_not_make_the_split_into_calls_matter(cuts):
    case = Case(
        phase_noise_deg=0.5, interferer_db=5, interferer_span=(500, np.inf), data_length=900
    )
    receiver, data, _ = fitted(ml.TrackingReceiver, replace(case, steps=[(200, 2)]))
    whole = receiver.llr(data)
    pieces = [receiver.track_all(rows).llr for rows in np.split(data, sorted(cuts))]
    np.testing.assert_allclose(np.concatenate(pieces), whole, rtol=1e-3, atol=1e-2)


def test_a_sweep_starts_up_on_weak_pilots_as_the_command_does():
    uplink = ml.Uplink(constellation=QAM, amplifier=ml.Saleh(3), channel=ml.RayleighChannel(32, 3))
    entries = {cls.__name__: ml.Entry(cls(QAM), pilot_constellation=ml.qam(4)) for cls in CLASSES}
    rows = ml.simulate(uplink, entries, 15, pilot_length=50, data_length=600, trials=3, rng=0).rows
    assert [row.errors for row in rows] == [0, 0]


@pytest.mark.parametrize("number", range(12))
@pytest.mark.slow
def test_mixed_impairments_are_never_a_surprise(number):
    found = outcome(0, number)
    assert found.matched
    assert not found.falsely_sure


def _with_gains(received):
    received[700:, 0] *= 2
    return received


def _with_images(received):
    return received + 0.1 * np.exp(1j * np.arange(received.shape[1])) * received.conj()


def _clipped_after_a_gain_step(received):
    received[700:] *= 2
    return received.view(float).clip(-6, 6).view(complex)


@pytest.mark.parametrize(
    ("case", "spoil"),
    [
        (Case(32, snr_db=20), _with_gains),
        (Case(snr_db=30, pilot_kind="dft", pilot_length=64), _with_images),
        (Case(snr_db=30), _clipped_after_a_gain_step),
        (Case(snr_db=300), np.asarray),
        (Case(4, 1, 64, 300, "zadoff-chu"), np.asarray),
        (Case(interferer_db=25), np.asarray),
        (Case(bursts=[(300, 1, 80)]), np.asarray),
    ],
)
def test_faults_outside_the_model_cost_little(case, spoil):
    received, pilots, truth = replace(case, data_length=1200).capture(0)
    result = ml.detect(spoil(received), constellation=ml.qam(case.order), pilots=pilots)
    assert np.mean(result.indices != truth) < 0.02


def test_a_step_of_nearly_a_quarter_turn_is_marked():
    result, truth = detected(Case(steps=[(1000, np.exp(1.4j))]))
    assert np.mean((result.indices != truth) & ~result.lost) < 0.01


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("users", [1, 2])
def test_few_users_behind_one_bit_are_not_sure_of_errors(users, seed):
    case = Case(16, users, 4, 20, data_length=500, bits=1)
    adc = ml.ADC(1, 2 * np.abs(case.capture(seed)[0].real).max())
    receiver, data, truth = fitted(ml.HardwareAwareReceiver, case, seed, adc=adc)
    assert np.mean(receiver.detect(data) != truth) < 0.003


@pytest.mark.parametrize("make", CLASSES)
@pytest.mark.parametrize(("kind", "offsets"), [("random", 1e-3), ("dft", 0), ("zadoff-chu", 1e-3)])
def test_each_users_iq_imbalance_is_learned(kind, offsets, make):
    rng, case = np.random.default_rng(0), Case(order=64, snr_db=25, own_offsets=offsets)
    pilots, truth = pilot_matrix(rng, kind, 128, 4, 64), rng.integers(64, size=(1000, 4))
    sent = np.vstack([pilots, qam_points(64)[truth]])
    received = case.received(rng, sent + [0, 0.1j, -0.1, 0.05] * sent.conj())
    receiver = make(ml.qam(64)).fit(received[:128], pilots)
    assert np.mean(receiver.detect(received[128:]) != truth) < 2e-3


@pytest.mark.parametrize("make", CLASSES)
def test_knowing_the_converters_does_no_harm_under_a_strong_interferer(make):
    case = Case(32, snr_db=12, interferer_db=20, rapp_backoff_db=4, bits=6, data_length=500)
    adc = ml.ADC(6, 32 * np.diff(np.unique(case.capture(0)[0].real)).min())
    receiver, data, truth = fitted(make, case, adc=adc)
    assert np.mean(receiver.detect(data) != truth) < 2e-3
