import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import mimolearn as ml
from mimolearn import catalogue
from mimolearn.cli import main

QAM = ml.qam(16)
RECEIVERS = ["auto", *(part.name for part in catalogue.RECEIVERS if not part.takes("truth"))]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(order=16, backoff=0, speed=0, cycles=0, lead=0, dc=0, qpsk=False, frames=1, snr=15):
    """Write c.npy, p.npy and t.npy for 64 antennas and 3 users; return samples and truth."""
    rng, qam = np.random.default_rng(5), ml.qam(order)
    pilots = rng.choice(ml.qam(4 if qpsk else order).points, (100, 3))
    truth = rng.integers(order, size=(frames, 1500, 3))
    sent = np.vstack([pilots[40:], *(np.vstack([pilots[:40], qam.points[t]]) for t in truth)])
    sent[:100] = pilots
    sent = ml.Saleh(backoff)(sent)
    channel = ml.RayChannel(antennas=64, users=3, speed_kmh=speed).draw(rng)
    y = np.vstack([np.zeros((lead, 64)), channel.apply(sent / sent.std(), 0)])
    y *= np.exp(2j * np.pi * cycles * np.arange(len(y)))[:, None]
    y += rng.normal(0, np.sqrt(10 ** (-snr / 10) / 2), (*y.shape, 2)) @ [1, 1j]
    y += dc * rng.normal(size=(64, 2)) @ [1, 1j]
    for name, array in (("c", y), ("p", pilots), ("t", np.vstack(truth))):
        np.save(name, array)
    return y, np.vstack(truth)


def detect(options="", order=16):
    return main(
        f"detect c.npy --pilots p.npy --modulation {order}QAM --out o.npy {options}".split()
    )


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"speed": 100},
        {"cycles": 0.013, "dc": 1, "lead": 2500},
        {"cycles": -0.3, "speed": 50},
        {"qpsk": True},
        {"qpsk": True, "speed": 100, "backoff": 6},
        {"qpsk": True, "order": 64, "backoff": 9, "snr": 22},
    ],
    ids=str,
)
def test_the_default_makes_no_errors(case):
    _, truth = record(**case)
    assert detect(order=case.get("order", 16)) == 0
    np.testing.assert_array_equal(np.load("o.npy"), truth)


@pytest.mark.parametrize("options", ["", "--adc-bits 8"])
def test_a_constant_pilot_is_not_confused_with_dc(options, noise):
    truth = np.random.default_rng(0).integers(16, size=(2000, 3))
    pilots = np.fft.fft(np.eye(32))[:, :3]
    sent = np.vstack([np.zeros((900, 3)), pilots, QAM.points[truth]])
    y = sent @ noise(1, 3, 16) + noise(2, 1, 16) + 0.02 * noise(3, len(sent), 16)
    np.save("c", ml.FrontEnd(8).for_signal(y)(y))
    np.save("p", pilots)
    assert detect(options) == 0
    np.testing.assert_array_equal(np.load("o.npy"), truth)


@pytest.mark.parametrize("order", [16, 64])
def test_too_high_a_modulation_is_pointed_out(order, capsys):
    record()
    detect(order=order)
    assert ("--modulation is too high" in capsys.readouterr().err) == (order == 64)


def test_a_short_burst_after_weak_pilots(noise):
    y, truth = record(qpsk=True, backoff=6)
    np.save("c", np.vstack([y[:300], 0.2 * noise(0, 1000, 64)]))
    assert detect() == 1
    np.testing.assert_array_equal(np.load("o.npy")[:200], truth[:200])


@pytest.mark.parametrize("receiver", RECEIVERS)
def test_each_receiver_on_frames_with_an_offset(receiver):
    _, truth = record(backoff=20, cycles=0.004, frames=3, snr=30)
    assert detect(f"--receiver {receiver} --data-length 1500 --repilot-length 40") == 0
    assert np.mean(np.load("o.npy") != truth) < 1e-3


def test_the_help_lists_the_receivers_that_need_no_truth(capsys):
    assert main(["detect", "--help"]) == 0
    assert f"NAME {', '.join(RECEIVERS)}." in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("cycles", [0, 3e-4, 0.01])
def test_two_bit_codes_after_padding_with_antennas_first(cycles):
    y, truth = record(cycles=cycles, backoff=9, snr=10)
    adc = ml.FrontEnd(2).for_signal(y)
    codes = np.floor(np.dstack([adc(y).real, adc(y).imag]) / adc.step[:, None])
    np.save("c", np.pad(codes, [(77, 0), (0, 0), (0, 0)]).astype("i1").swapaxes(0, 1))
    assert detect("--adc-bits 2") == 0
    assert np.mean(np.load("o.npy") != truth) < 3e-3


def test_outputs_agree_with_each_other_and_the_table(capsys):
    _, truth = record(backoff=9, snr=-1)
    assert detect("--symbols s.npy --bits b.npy --llr l.npy --truth t.npy --plot f.png") == 0
    indices, bits = np.load("o.npy"), np.load("b.npy")
    np.testing.assert_array_equal(bits, QAM.bits(indices))
    assert np.mean((np.load("l.npy") > 0) != bits) < 1e-3
    last = capsys.readouterr().out.splitlines()[-1]
    _, count, evm, _, errors, ser, ber, predicted, _ = last.split()
    assert 0.5 < float(predicted) / float(ser) < 2
    assert int(count) == truth.size
    assert int(errors) == np.sum(indices != truth) > 0
    assert float(ber) == pytest.approx(np.mean(bits != QAM.bits(truth)), rel=0.01)
    assert float(evm) == pytest.approx(100 * np.std(np.load("s.npy") - QAM.points[truth]), abs=0.1)
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")


def test_a_saved_receiver_carries_on_without_pilots():
    y, truth = record(speed=50)
    assert detect("--length 700 --save m.npz") == 0
    np.save("rest", y[800:])
    assert main(["detect", "rest.npy", "--model", "m.npz", "--out", "o.npy"]) == 0
    np.testing.assert_array_equal(np.load("o.npy"), truth[700:])


@pytest.mark.parametrize("receiver", ["auto", "hardware-aware", "zf"])
@pytest.mark.parametrize("level", [0, 0.2])
def test_a_signal_that_ends_early_is_reported(receiver, level, noise, capsys):
    y, truth = record(backoff=15)
    np.save("c", np.vstack([y, level * noise(0, 1000, 64)]))
    assert detect(f"--receiver {receiver}") == 1
    assert "LOST" in capsys.readouterr().out
    np.testing.assert_array_equal(np.load("o.npy")[:1500], truth)


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        ({"p": np.flipud}, "", "pilots do not match"),
        ({"c": np.conj}, "", "pilots do not match"),
        ({"c": np.zeros_like}, "", "pilots do not match"),
        ({"p": lambda p: np.c_[p[:, :2], p[::-1, 2]]}, "", "column 2"),
        ({"p": lambda p: p * np.sqrt(10)}, "", "divide"),
        ({"c": np.real}, "", "IQ must be complex"),
        ({"c": lambda y: np.vstack([y] * 3 + [y[:1] * np.nan])}, "", "NaN or infinity"),
        ({"c": lambda y: y[:90]}, "", "has 90 samples"),
        ({"t": lambda t: t + 1}, "--truth t.npy --length 3000", "from 0 to 15"),
        ({"t": lambda t: t[1:]}, "--truth t.npy", "data symbols"),
        ({}, "--start 3", "at sample 3"),
        ({}, "--data-length 1510 --repilot-length 40", "they do after 1500"),
        ({}, "--adc-bits 3", "3-bit converter"),
        ({}, "--adc-bits 3 --receiver ZF", "--receiver ZF makes no use of --adc-bits"),
        ({}, "--receiver traking", "unknown --receiver 'traking'; did you mean 'tracking'?"),
        ({}, "--receiver informed-ep", "needs the true channel"),
        ({}, "--modulation 32apsk", "unknown --modulation '32apsk'"),
        ({}, "--carrier-offset nan", "--carrier-offset must be a finite number"),
        ({}, "--llr c.npy", "--llr c.npy would overwrite an input"),
        ({}, "--llr o.npy", "both"),
        ({}, "--bits b.csv", "must end in .npy"),
    ],
)
def test_mistakes_name_their_cause_and_write_nothing(spoil, options, cause, capsys):
    record(frames=2)
    for name, change in spoil.items():
        np.save(name, change(np.load(f"{name}.npy")))
    assert detect(options) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert sorted(path.name for path in Path().iterdir()) == ["c.npy", "p.npy", "t.npy"]


def test_memory_does_not_grow_with_the_capture():
    y, _ = record(backoff=15)
    peaks = []
    for copies in (15, 60):
        np.save("c", np.vstack([y] * copies).astype(np.complex64))
        tracemalloc.start()
        assert detect("--receiver zf --llr l.npy") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
