"""Oversampled captures and echoes, from a generator that works in the time domain."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pulse_signals import gaussian, plain_ser, quantize, record

import mimolearn as ml
from mimolearn.captures.narrowband import flattened, front_end
from mimolearn.captures.narrowband.flattened import Flattened
from mimolearn.cli import main
from mimolearn.io.recordings.captures import readings
from mimolearn.io.recordings.inputs import open_input
from mimolearn.narrowband.frames import Schedule
from mimolearn.narrowband.pulses.tentative import Framing
from mimolearn.narrowband.pulses.training import Training
from mimolearn.narrowband.pulses.windows import Pulse, Windows

QAM = ml.qam(16)
PULSE = {"samples_per_symbol": 4, "rolloff": 0.25}
APART = {"period": 4, "spread": 0.5, "ppm": 20}
LEAD = 40  # symbols of noise before the generator's pilots


def detect(made, samples=None, **options):
    samples = made.samples if samples is None else samples
    options = {"constellation": QAM, "truth": made.truth, **options}
    return ml.detect(samples, pilots=made.pilots, **options)


def loss_db(result, made, **options):
    """In the estimates' mean squared error, against the same symbols ideally sampled."""
    ideal = detect(made, made.ideal, **options)
    return 10 * np.log10(np.mean(result.evm**2) / np.mean(ideal.evm**2))


def equalised(result):
    return any(note.startswith("Echoes") for note in result.notes)


def flat_view(made, samples, pulse):
    capture = readings(open_input(samples, "capture", "received"), 1)[0]
    framing = Framing(QAM, made.pilots, Schedule(len(made.pilots), None))
    return Flattened(capture, Training(Windows(capture, pulse), framing, LEAD), framing, True, None)


def test_users_half_a_symbol_apart_lose_under_half_a_decibel():
    made = record(0, snr_db=6, symbols=3000, own_offset=1e-3, **APART)
    result = detect(made, **PULSE)
    assert loss_db(result, made) < 0.5
    worse = record(0, snr_db=5, symbols=3000, own_offset=1e-3, **APART)
    assert result.ser.mean() < detect(worse, worse.ideal).ser.mean()
    assert not equalised(result)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    period=st.floats(2, 5),
    rolloff=st.floats(0.1, 1),
    late=st.floats(0, 1),
    ppm=st.floats(-200, 200),
    offset=st.floats(-0.1, 0.1),
    tail=st.sampled_from([0, 6]),
)
def test_no_row_is_lost_or_added(seed, period, rolloff, **others):
    made = record(seed, 8, 2, symbols=600, period=period, rolloff=rolloff, spread=0.8, **others)
    result = detect(made, samples_per_symbol=period, rolloff=rolloff)
    assert result.ser.max() < 0.005
    assert abs(result.frame_starts[0] - made.frame_starts[0]) < 0.7


def test_each_clock_is_followed_through_frames_and_reported():
    """The users end more than a symbol apart."""
    made = record(1, 8, 2, symbols=4000, period=2, ppm=300, own_ppm=150, data_length=1000, tail=4)
    result = detect(made, samples_per_symbol=2, rolloff=0.25, data_length=1000)
    assert not result.symbol_errors.any()
    np.testing.assert_allclose(result.frame_starts, made.frame_starts, atol=0.6)
    note = next(note for note in result.notes if note.endswith("ppm"))
    drifts = sorted(map(float, note.split(" by ")[1].removesuffix("ppm").split(",")))
    np.testing.assert_allclose(drifts, [150, 450], atol=10)


def test_start_search_and_length_count_the_captures_samples():
    made = record(2, 4, 2, snr_db=25, symbols=400, lead=300, **APART)
    options = {"truth": made.truth[:100], "length": 100, **PULSE}
    for where in ({"start": 1200}, {"search": 1210}):
        assert not detect(made, **where, **options).symbol_errors.any()
    for where in ({"start": 300}, {"search": 1000}):
        with pytest.raises(ml.InputError, match="do not match"):
            detect(made, **where, **options)


@pytest.mark.parametrize("pilots", ["dft", "hadamard", "zadoff-chu"])
@pytest.mark.parametrize(
    ("signal", "options"),
    [({"echoes": [(1, -6)], "late": 0.1}, {}), (APART, PULSE)],
    ids=["echo", "apart"],
)
def test_periodic_pilots(pilots, signal, options):
    made = record(3, symbols=1000, pilots=pilots, pilot_count=32, **signal)
    assert detect(made, **options).ser.max() < 0.003


@pytest.mark.parametrize(
    ("antennas", "users", "snr_db", "signal"),
    [
        (16, 4, 15, {"echoes": [(1, -6)]}),
        (16, 4, 15, {"late": 0.1}),
        (16, 4, 15, {"echoes": [(2, -6)], "pilot_count": 16}),
        (16, 4, 15, {"echoes": [(1, -6), (3, -9)], "doppler": 1e-4, "own_offset": 2e-4}),
        (16, 4, 15, {"echoes": [(1, -10)], "doppler": 3e-4}),
        (4, 4, 25, {"echoes": [(1, -6)]}),
        (1, 1, 30, {"echoes": [(2, -9)]}),
    ],
)
def test_echoes_at_one_sample_a_symbol(antennas, users, snr_db, signal):
    made = record(4, antennas, users, snr_db=snr_db, symbols=1000, **signal)
    result = detect(made)
    assert equalised(result) and result.locked.all() and result.frame_starts[0] == LEAD
    assert result.ser.mean() <= min(
        plain_ser(made.samples, made.pilots, made.truth, 16, LEAD).mean(), 0.002
    )


def test_a_spike_beside_echoes_costs_its_own_row():
    made = record(19, snr_db=12, symbols=1000, echoes=[(1, -6)])
    made.samples[500] = 300
    result = detect(made)
    assert equalised(result) and result.symbol_errors.max() <= 1


def test_the_echoes_level_is_reported():
    made = record(18, 64, 2, symbols=600, echoes=[(2, -6), (3, -6)])
    levels = detect(made).notes[1].removeprefix("Echoes equalised:").split("dB")[0].split(",")
    np.testing.assert_allclose([float(level) for level in levels], -3, atol=1.5)


def test_echoes_between_the_samples_add_to_the_signal():
    made = record(5, snr_db=8, symbols=1000, echoes=[(0.6, -3), (2.3, -6)], **APART)
    assert loss_db(detect(made, **PULSE), made) < -1


@pytest.mark.parametrize("pilots", ["random", "dft"])
def test_a_clean_capture_is_not_even_trained_on(monkeypatch, pilots):
    monkeypatch.delattr(front_end, "Training")
    assert not detect(record(6, symbols=300, pilots=pilots, own_offset=1e-3)).symbol_errors.any()


def test_coarse_converters_are_filtered_only_where_that_wins(monkeypatch):
    weak, strong = (
        record(7, 32, 2, snr_db=10, symbols=600, echoes=[(1, level)]) for level in (-25, -3)
    )
    monkeypatch.setattr(front_end, "suspects_echoes", lambda *_: True)
    assert not equalised(detect(weak, quantize(weak.samples, 1), adc_bits=1))
    result = detect(strong, quantize(strong.samples, 3), adc_bits=3)
    assert equalised(result) and result.receiver.adc is None and result.ser.max() < 0.005


def test_a_fitted_receiver_gets_the_antennas_as_they_were():
    made = record(8, symbols=600, **APART)
    fitted = ml.TrainedZF(QAM).fit(made.ideal[:128], made.pilots)
    options = {"receiver": fitted, "carrier_offset": 0}
    assert not detect(made, **options, **PULSE).symbol_errors.any()
    assert not equalised(detect(record(8, symbols=600, late=0.05), **options))


@pytest.mark.parametrize(
    ("pulse", "signal"), [(Pulse(4, 0.25), APART), (Pulse(), {"echoes": [(1, -6)]})]
)
def test_rows_do_not_depend_on_how_they_are_read(monkeypatch, pulse, signal):
    made = record(9, 4, 2, symbols=2000, **signal)
    whole = flat_view(made, made.samples, pulse).read(0, 2100)
    monkeypatch.setattr(flattened, "_KEPT_SAMPLES", 1)
    monkeypatch.setattr(flattened, "_CHECKPOINT_HOPS", 3)
    view = flat_view(made, made.samples, pulse)
    for start, stop in [(1900, 2100), (3, 4), (700, 1500), (255, 257), (512, 512), (0, 2100)]:
        np.testing.assert_array_equal(view.read(start, stop), whole[start:stop])


def test_the_noise_is_white_and_the_channel_flat():
    made = record(10, 8, 4, symbols=3000, **APART)
    rows = flat_view(made, made.samples, Pulse(4, 0.25)).read(128, 3128)
    noise = rows - made.truth @ np.linalg.lstsq(made.truth, rows)[0]
    variances = np.linalg.eigvalsh(noise.conj().T @ noise / 3000)
    np.testing.assert_allclose(variances, 10**-1.5, rtol=0.2)


def test_a_spike_a_gap_and_an_interferer_stay_what_they_were():
    made, rng = record(11, symbols=2000, **APART), np.random.default_rng(0)
    samples = made.samples + 3 * gaussian(rng, len(made.samples), 1) * gaussian(rng, 16)
    samples[4 * 700] *= 100
    samples[4 * (LEAD + 1200) : 4 * (LEAD + 1300)] = 0
    rows = flat_view(made, samples, Pulse(4, 0.25)).read(128, 2128)
    assert not rows[1201 - 128 : 1299 - 128].any()
    kept = np.r_[: 1197 - 128, 1303 - 128 : 2000]
    estimates = rows[kept] @ np.linalg.lstsq(rows[kept], made.truth[kept])[0]
    assert (
        np.sum(QAM.points[QAM.nearest(estimates)] != QAM.points[QAM.nearest(made.truth[kept])]) <= 4
    )


@pytest.mark.parametrize(
    ("antennas", "users", "pilots", "period"),
    [(16, 4, "random", 2), (1, 1, "dft", 8), (4, 1, "dft", 2)],
)
def test_a_missing_option_is_named(antennas, users, pilots, period):
    made = record(12, antennas, users, 4, 20, 600, period=period, pilots=pilots, pilot_count=32)
    with pytest.raises(ml.InputError, match="give `samples_per_symbol` and `rolloff`"):
        detect(made, constellation="qpsk", truth=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples_per_symbol": 4}, "needs `rolloff`"),
        ({"rolloff": 0.25}, "needs `samples_per_symbol`"),
        ({**PULSE, "samples_per_symbol": 1.5}, "1, or at least 2"),
        ({**PULSE, "samples_per_symbol": np.nan}, "`samples_per_symbol`"),
        ({**PULSE, "rolloff": 0}, "`rolloff`"),
        ({**PULSE, "rolloff": 25}, "`rolloff`"),
        ({**PULSE, "grid": "grid.npz"}, "no `grid`"),
        ({**PULSE, "samples_per_symbol": 5}, "`samples_per_symbol` is 5"),
    ],
)
def test_bad_values_are_refused(options, message):
    with pytest.raises(ml.InputError, match=message):
        detect(record(13, 4, 2, symbols=100, period=4), **options)


def test_the_command(tmp_path, capsys):
    made, run = record(14, 8, 2, symbols=500, **APART), tmp_path / "run.npz"
    np.savez(run, received=quantize(made.samples, 4), pilots=made.pilots)
    flags = "--modulation 16qam --samples-per-symbol 4 --rolloff 0.25 --adc-bits 4"
    assert main(f"detect {run} --pilots {run} {flags} --out {tmp_path}/x.npy".split()) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), QAM.nearest(made.truth))
    assert "pilots from sample 160" in capsys.readouterr().err


def test_unscrambled_data_is_not_taken_for_oversampling():
    made, rng = record(15, 8, 2, symbols=100, pilots="dft"), np.random.default_rng(0)
    sent = np.concatenate([made.pilots, made.truth.repeat(8, axis=0)])
    samples = sent @ gaussian(rng, 2, 8) + 0.1 * gaussian(rng, len(sent), 8)
    assert not detect(made, samples, truth=sent[128:]).symbol_errors.any()


def test_a_short_burst_in_a_long_capture():
    made = record(16, 8, 2, symbols=100, tail=3000, **APART)
    assert not detect(made, length=100, **PULSE).symbol_errors.any()


def test_frequent_constant_pilots_are_not_taken_for_dc():
    made = record(17, 8, 2, symbols=600, pilots="dft", pilot_count=64, data_length=50, **APART)
    assert loss_db(detect(made, data_length=50, **PULSE), made, data_length=50) < 1
