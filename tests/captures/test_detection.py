import pickle
import re
from inspect import signature
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import mimolearn as ml
from mimolearn.captures.scorecard import predicted_errors
from mimolearn.cli import main
from mimolearn.cli.detect import detect as command

QAM = ml.qam(16)


@pytest.fixture
def run(small_link):
    """Samples, 100 pilots and 600 rows of truth, all read-only."""
    frame = small_link().transmit(700)
    found = frame.received.copy(), frame.symbols[:100].copy(), frame.indices[100:].copy()
    for array in found:
        array.flags.writeable = False
    return found


def test_arrays_give_what_the_command_writes_and_nothing_is_printed(
    run, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    y, pilots, truth = run
    y = np.vstack([np.zeros((37, 24)), y * np.exp(0.05j * np.arange(700))[:, None]])
    result = ml.detect(y.T.tolist(), constellation=QAM, pilots=pilots, truth=QAM.bits(truth))
    assert capsys.readouterr() == ("", "")
    np.testing.assert_array_equal(result.indices, truth)
    assert (result.frame_starts.tolist(), result.locked.tolist()) == ([37], [True] * 3)
    assert result.symbol_errors.tolist() == result.bit_errors.tolist() == [0] * 3
    rms_error = np.sqrt(np.mean(np.abs(result.symbols - QAM.points[truth]) ** 2, axis=0))
    np.testing.assert_allclose(result.evm, rms_error, rtol=0.02)
    cycles = re.fullmatch(
        r"Carrier offset (.*) cycles a symbol: followed by the receiver", result.notes[-1]
    )[1]
    assert float(cycles) == pytest.approx(0.05 / (2 * np.pi), abs=1e-4)
    np.testing.assert_array_equal(
        result.plot().axes[1].lines[1].get_xdata(), result.receiver.points_[1].real
    )

    np.savez("r", received=y, pilots=pilots, truth=truth)
    options = "--pilots r.npz --truth r.npz --modulation 16qam --symbols s.npy --llr l.npy"
    assert main(["detect", "r.npz", *options.split()]) == 0
    assert capsys.readouterr().out == f"{result}\n"
    np.testing.assert_array_equal(np.load("s.npy"), result.symbols, strict=True)
    np.testing.assert_array_equal(np.load("l.npy"), result.llr, strict=True)


def test_every_option_of_the_command_is_a_keyword():
    assert {option.name for option in command.params} <= set(signature(ml.detect).parameters)


def test_frames_are_listed_and_files_replace_memory(run, tmp_path):
    y, pilots, truth = run
    y = np.vstack([y[:300], y[:40], y[300:500], y[:40], y[500:]])
    heard = []
    result = ml.detect(
        y,
        constellation="16-QAM",
        pilots=pilots,
        data_length=200,
        repilot_length=40,
        length=450,
        out=str(tmp_path / "o.npy"),
        keep=False,
        on_note=heard.append,
    )
    assert result.frame_starts.tolist() == [0, 300, 540]
    np.testing.assert_array_equal(np.load(tmp_path / "o.npy"), truth[:450])
    assert heard == result.notes == ["`capture`: 24 antennas, 3 users, pilots from sample 0"]
    assert result.symbol_errors is None
    assert not hasattr(result, "indices")


@pytest.mark.parametrize("kind", [ml.TrackingReceiver, ml.HardwareAwareReceiver, ml.OnlineELM])
def test_a_fitted_receiver_acts_as_a_saved_one_and_is_not_changed(run, kind, tmp_path):
    y, pilots, truth = run
    receiver = kind(QAM).fit(y[:100], pilots)
    ml.save(receiver, tmp_path / "m")
    before = pickle.dumps(receiver)
    given = ml.detect(y[100:], receiver=receiver)
    assert pickle.dumps(receiver) == before
    np.testing.assert_allclose(given.llr, ml.detect(y[100:], model=tmp_path / "m").llr, rtol=1e-5)
    assert np.mean(given.indices != truth) < 0.01


def test_an_unfitted_receiver_keeps_its_settings_and_stays_unfitted(run):
    y, pilots, _ = run
    receiver = ml.NaturalELM(QAM, ridge=30.0)
    result = ml.detect(y, pilots=pilots, receiver=receiver)
    assert not hasattr(receiver, "weights_")
    expected = receiver.fit(y[:100], pilots).equalize(y[100:])
    np.testing.assert_allclose(result.symbols, expected, atol=1e-5)


@pytest.mark.parametrize("cfo", [0, 0.1])
def test_a_receivers_own_adc_acts_as_adc_bits(small_link, cfo):
    frame = small_link(front_end=ml.FrontEnd(None)).transmit(400)
    adc = ml.ADC(3, 4.0)
    y, pilots = adc(frame.received * np.exp(1j * cfo * np.arange(400))[:, None]), frame.symbols[:99]
    own = ml.detect(y, pilots=pilots, receiver=ml.TrackingReceiver(QAM, adc))
    named = ml.detect(
        y, pilots=pilots, constellation=QAM, receiver="tracking", adc_bits=3, adc_full_scale=4
    )
    np.testing.assert_array_equal(own.llr, named.llr)
    assert own.receiver.adc is not None


def test_lost_lock_is_a_result_and_not_an_error(run, noise):
    y, pilots, _ = run
    y = np.vstack([y[:612], noise(0, 512, 24)])
    result = ml.detect(y, constellation=QAM, pilots=pilots, receiver="zf")
    assert (result.locked.tolist(), result.first_lost.tolist()) == ([False] * 3, [512] * 3)
    assert "lock was lost" in result.warnings[-1]


@pytest.mark.parametrize("receiver", ["auto", "hardware-aware", "trained-zf"])
def test_the_predicted_ser_is_near_the_counted_one(small_link, receiver):
    frame = small_link(snr_db=1).transmit(4000)
    pilots, truth = frame.symbols[:500], frame.indices[500:]
    result = ml.detect(
        frame.received, constellation=QAM, pilots=pilots, truth=truth, receiver=receiver
    )
    np.testing.assert_array_equal(result.ser, np.mean(result.indices != truth, axis=0))
    assert result.symbol_errors.min() > 30
    # The tracker also allows for outliers and slips, which this capture does not have.
    ratio, most = result.predicted_ser / result.ser, 1.5 if receiver == "auto" else 1.3
    assert np.all((ratio > 0.7) & (ratio < most))


@given(llr=arrays(np.float32, 4, elements=st.floats(-(2.0**100), 2.0**100, width=32)), sent=...)
def test_predicted_errors_add_up_the_other_labels(llr, sent: tuple[bool, bool, bool, bool]):
    one = (1 + np.tanh(llr.astype(float) / 2)) / 2
    others = [label for label in product((False, True), repeat=4) if label != sent]
    expected = sum(np.prod(np.where(label, one, 1 - one)) for label in others)
    assert predicted_errors(llr, np.array(sent)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"capture": [[1j, 2], [3]]}, "`capture` must be a rectangular array"),
        ({"capture": None}, "`capture` must hold numbers"),
        ({"capture": np.ones((700, 24))}, "`capture` holds float64"),
        ({"pilots": None}, "`pilots` or `grid` is needed"),
        ({"pilots": np.ones((9, 2, 2))}, "`pilots` must have shape"),
        ({"truth": np.ones((599, 3))}, "`truth` has shape"),
        ({"constellation": None}, "`constellation` is needed"),
        ({"constellation": 16}, "`constellation` must come from"),
        ({"receiver": ml.MMSE}, "`receiver` must be a name"),
        ({"receiver": ml.MMSE(ml.qam(4))}, "`receiver` is for 4-QAM"),
        ({"receiver": ml.MMSE(QAM), "adc_bits": 3}, "MMSE makes no use of `adc_bits`"),
        ({"receiver": ml.TrackingReceiver(QAM, ml.ADC(3, 1)), "adc_bits": 3}, "its own adc"),
        ({"receiver": ml.TrackingReceiver(QAM, ml.ADC(3, [1, 2]))}, "adc has 2 antennas"),
        ({"receiver": "zf", "model": "m"}, "`receiver` cannot change a saved"),
        ({"model": ml.MMSE(QAM)}, "`model` must be a path"),
        ({"llr": True}, "`llr` must be a path"),
        ({"length": 0}, "`length` must be an integer"),
        ({"start": 1.5}, "`start` must be an integer"),
        ({"adc_bits": 17}, "`adc_bits` must be an integer"),
        ({"carrier_offset": 0.6}, "`carrier_offset` must be at most"),
        ({"repilot_length": 5}, "`repilot_length` needs `data_length`"),
    ],
)
def test_mistakes_name_their_argument(run, changes, cause):
    with pytest.raises(ml.InputError, match=cause):
        ml.detect(**{"capture": run[0], "constellation": QAM, "pilots": run[1]} | changes)
