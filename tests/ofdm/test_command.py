"""`mimolearn detect --grid`, on files made here and on the RENEW project's recordings."""

import numpy as np
import ofdm_signals as plain
import pytest
from ofdm_accuracy import recording

import mimolearn as ml
from mimolearn import ofdm
from mimolearn.cli import main


@pytest.fixture
def files(over_the_air, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    capture = over_the_air(gaps=[40, 9], amplifier=plain.rapp(2), offsets=[3e-4, 0])
    np.save("capture", capture.received)
    np.savez("grid", **capture.layout._asdict(), truth=capture.sent, spacing_hz=15e3)
    return capture


def run(words):
    return main(f"detect capture.npy {words}".split())


def test_outputs_plot_and_saved_receiver(files, tmp_path, capsys):
    outputs = "--out i.npy --symbols s.npy --llr l.npy --plot p.png --save r.model"
    assert run(f"--grid grid.npz --truth grid.npz --modulation 16qam {outputs}") == 0
    printed = capsys.readouterr()
    assert "start at samples 40, 1329" in printed.err and " Hz" in printed.err
    assert printed.out.count("held") == 3 and (tmp_path / "p.png").stat().st_size
    np.testing.assert_array_equal(np.load("i.npy"), files.indices)
    np.testing.assert_allclose(np.load("s.npy"), files.sent, atol=0.25)
    np.testing.assert_array_equal(np.load("l.npy") > 0, ml.qam(16).bits(files.indices))
    assert ml.load("r.model").evidence_ is not None
    assert run("--model r.model --out again.npy") == 0
    np.testing.assert_array_equal(np.load("again.npy"), files.indices)


def test_the_plot_shows_each_user_before_and_after(files):
    receiver = ofdm.HardwareAwareReceiver(files.grid, rounds=4)
    panels = ml.detect(files.received, receiver=receiver, length=1).plot().axes
    assert receiver.evidence_ is None and len(panels) == 8
    before, after = (float(each.get_title().split()[-2]) for each in panels[4:6])
    assert after < before - 3
    inputs, outputs = panels[2].lines[1].get_data()
    assert outputs[-1] < 0.8 * inputs[-1]


def test_integer_codes_of_coarse_converters(files):
    levels, full_scale = plain.quantize(files.received, 3)
    codes = np.floor((levels / full_scale * 4).view(float)).astype(np.int8).reshape(-1, 6, 2)
    aware, unaware = (
        ml.detect(codes, grid=files.grid, truth=files.sent, adc_bits=bits) for bits in (3, None)
    )
    assert aware.receiver.adc.bits == 3 and np.all(aware.evm < unaware.evm)


def test_lost_lock_is_status_1(files, capsys):
    assert run("--grid grid.npz --modulation 256qam --receiver lmmse") == 1
    assert "LOST" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--grid grid.npz", "--modulation is needed"),
        ("--modulation qpsk", "--pilots or --grid is needed"),
        ("--grid capture.npy --modulation qpsk", "must be a .npz or .mat"),
        ("--grid grid.npz --modulation qpsk --pilots grid.npz", "--pilots is for single-carrier"),
        ("--grid grid.npz --modulation qpsk --data-length 5", "--data-length is for --pilots"),
        ("--grid grid.npz --modulation qpsk --receiver lmse", "did you mean 'lmmse'"),
        ("--grid grid.npz --modulation qpsk --receiver lmmse --adc-bits 3", "makes no use"),
        ("--grid grid.npz --modulation qpsk --adc-bits 3", "do not lie on the 8 even levels"),
        ("--grid grid.npz --modulation qpsk --save grid.npz", "would overwrite an input"),
        ("--grid grid.npz --modulation 16qam --truth grid.npz --length 9", "has shape (1248, 2)"),
    ],
)
def test_a_mistake_is_one_line(files, capsys, words, cause):
    assert run(words) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "order", "antennas", "bits", "most_errors", "canceller_db"),
    [
        ("mimo_60_145_try_3", 16, 8, None, 2, [-22.3, -25.6]),
        ("mimo_60_145_try_4", 16, 8, None, 2, [-22.4, -24.6]),
        ("rx_mimo_data_08_02", 4, 8, None, 2, [-26.2, -20.6]),
        ("simo_189_24_145", 16, 2, None, 2, [-21.5]),
        ("mimo_60_145_try_3", 16, 3, None, 5, None),
        ("mimo_60_145_try_4", 16, 3, None, 5, None),
        ("mimo_60_145_try_3", 16, 8, 3, 126, None),
        ("mimo_60_145_try_4", 16, 8, 3, 201, None),
    ],
)
def test_real_transmitters(measured, name, order, antennas, bits, most_errors, canceller_db):
    grid = measured(f"renew-iris/{name}.npz")
    capture = recording(grid.parent, name, antennas, bits)
    result = ml.detect(capture, grid=grid, truth=grid, constellation=ml.qam(order), adc_bits=bits)
    assert result.symbol_errors.sum() <= most_errors and result.locked.all()
    if canceller_db:
        assert np.all(20 * np.log10(result.evm) < np.add(canceller_db, 0.3))
