"""BPSK and 8-PSK through sweeps, every receiver, and `detect`."""

import numpy as np
import pytest
from scipy.integrate import quad

import mimolearn as ml
from mimolearn import catalogue
from mimolearn.cli import main

orders = pytest.mark.parametrize("order", [2, 8])


def rates(receiver, pilots, data):
    """The SER, and the bit errors over those that the LLRs predict."""
    found = receiver.fit(pilots.received, pilots.symbols).detect_all(data.received)
    wrong = np.sum((found.llr > 0) != receiver.constellation.bits(data.indices))
    predicted = np.sum(np.exp(-np.logaddexp(0, np.abs(found.llr))))
    return np.mean(found.indices != data.indices), (wrong + 1) / (predicted + 1)


class Wire:
    antennas = users = 1

    def draw(self, rng):
        return ml.channels.FixedDraw(np.ones((1, 1), complex))


@pytest.mark.parametrize(("order", "snr_db"), [(2, 2), (4, 6), (8, 11)])
def test_a_sweep_gives_the_closed_form_ser(order, snr_db):
    psk, gain = ml.psk(order), 10 ** (snr_db / 10) * np.sin(np.pi / order) ** 2
    craig = quad(lambda t: np.exp(-gain / np.sin(t) ** 2) / np.pi, 0, np.pi - np.pi / order)[0]
    entry = ml.Entry(lambda truth: ml.ZeroForcing(psk, truth.channel), pilot_length=0)
    uplink = ml.Uplink(constellation=psk, channel=Wire())
    result = ml.simulate(uplink, {"zf": entry}, snr_db, data_length=200_000, trials=2, rng=0)
    assert result.rows[0].ser == pytest.approx(craig, rel=0.03)


@pytest.mark.parametrize(("order", "snr_db"), [(2, -7), (8, 1)])
@pytest.mark.parametrize("part", catalogue.RECEIVERS, ids=lambda part: part.name)
def test_each_receiver_detects_saves_and_is_calibrated(small_link, tmp_path, part, order, snr_db):
    psk = ml.psk(order)
    link = small_link(snr_db, constellation=psk, antennas=16, front_end=ml.FrontEnd(4, bias=0.1))
    pilots, data = link.transmit(400), link.transmit(3000)
    given = {"truth": data.truth, "adc": link.adc, "hidden": 64, "rng": 0}
    receiver = part.cls(psk, **{name: given[name] for name in given if part.takes(name)})
    ser, surprise = rates(receiver, pilots, data)
    modelled = part.takes("adc") or part.takes("truth")
    factor = 1.1 if modelled else 10 if part.name == "mrc" else 2
    assert ser < factor * rates(ml.MMSE(psk), pilots, data)[0]
    assert 0.6 < surprise < 1.5
    ml.save(receiver, tmp_path / "model")
    np.testing.assert_array_equal(
        ml.load(tmp_path / "model").llr(data.received[:50]), receiver.llr(data.received[:50])
    )


@pytest.mark.parametrize("cls", [ml.NaturalELM, ml.OnlineELM, ml.SigmoidELM])
def test_a_given_ridge_leaves_bpsk_calibrated(small_link, cls):
    link = small_link(-9, constellation=ml.psk(2))
    receiver = cls(ml.psk(2), ridge=1, **{"rng": 0} if cls is ml.SigmoidELM else {})
    assert 0.7 < rates(receiver, link.transmit(1000), link.transmit(3000))[1] < 1.4


@pytest.mark.parametrize(("order", "users", "bits"), [(2, 4, 2), (2, 2, 1), (8, 3, 1)])
@pytest.mark.parametrize("cls", [ml.HardwareAwareReceiver, ml.MaximumLikelihood])
def test_few_patterns_behind_coarse_converters(small_link, cls, order, users, bits):
    psk = ml.psk(order)
    parts = {"constellation": psk, "amplifier": None, "front_end": ml.FrontEnd(bits)}
    for seed in range(3):
        link = small_link(25, seed, users=users, **parts)
        frames = link.transmit(100), link.transmit(600)
        ser, surprise = rates(cls(psk, link.adc), *frames)
        assert ser <= rates(ml.MMSE(psk), *frames)[0] + 1e-3 and surprise < 2


def capture(noise, psk, snr_db, cycles=0, jump=0, oversampled=False):
    """Two users on eight antennas; 100 pilots, then 3000 symbols."""
    indices = np.random.default_rng(0).integers(psk.order, size=(3100, 2))
    sent = psk.points[indices]
    sent[2000:, 0] *= np.exp(1j * jump)
    sent = np.pad(sent, ((40, 40), (0, 0)))
    if oversampled:
        spectrum = np.tile(np.fft.fft(sent, axis=0), (2, 1))
        edge = (np.abs(np.fft.fftfreq(len(spectrum), 0.5)) - 0.35) / 0.3
        sent = np.fft.ifft(spectrum * np.cos(np.pi / 2 * edge.clip(0, 1))[:, None], axis=0) * 2**0.5
    y = sent @ noise(1, 2, 8) * np.exp(2j * np.pi * cycles * np.arange(len(sent)))[:, None]
    return y + noise(2, *y.shape) * 10 ** (-snr_db / 20), indices


@pytest.mark.parametrize(("order", "snr_db"), [(2, 3), (8, 12)])
@pytest.mark.parametrize("pulses", [{}, {"samples_per_symbol": 2, "rolloff": 0.3}])
def test_detect_follows_a_carrier_offset(noise, order, snr_db, pulses):
    psk = ml.psk(order)
    y, indices = capture(noise, psk, snr_db, cycles=0.004, oversampled=bool(pulses))
    result = ml.detect(y, constellation=psk, pilots=indices[:100], length=3000, **pulses)
    assert np.mean(result.indices != indices[100:]) < 2e-3 and result.locked.all()


@pytest.mark.parametrize(("order", "jump"), [(2, 1.2), (8, 0.3)])
def test_a_phase_jump_is_followed_and_doubted(noise, order, jump):
    psk = ml.psk(order)
    y, indices = capture(noise, psk, 20, jump=jump)
    result = ml.detect(y, constellation=psk, pilots=indices[:100], length=3000)
    assert np.mean(result.indices != indices[100:]) < 5e-3
    assert result.locked.tolist() == [False, True]


@pytest.mark.parametrize(("name", "order"), [("BPSK", 2), ("8-PSK", 8)])
def test_the_command_takes_the_names(noise, tmp_path, monkeypatch, capsys, name, order):
    monkeypatch.chdir(tmp_path)
    y, indices = capture(noise, ml.psk(order), 20)
    truth = ml.psk(2).points[indices[100:]].real if order == 2 else indices[100:]
    for file, array in (("c", y[:-40]), ("p", indices[:100]), ("t", truth)):
        np.save(file, array)
    command = f"detect c.npy --pilots p.npy --truth t.npy --out o.npy --modulation {name}"
    assert main(command.split()) == 0
    np.testing.assert_array_equal(np.load("o.npy"), indices[100:])
    assert "hardly occur" not in "".join(capsys.readouterr())


@orders
def test_an_ofdm_grid_refuses_it(order):
    pilots, data = np.zeros((2, 8, 1)), np.zeros((2, 8), bool)
    pilots[0], data[1] = 1, True
    with pytest.raises(ml.InputError, match="constellation must be QPSK or square QAM"):
        ml.ofdm.Grid(pilots=pilots, data=data, prefix=2, constellation=ml.psk(order))
