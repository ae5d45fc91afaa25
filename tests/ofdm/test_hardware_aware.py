import numpy as np
import ofdm_signals as plain
import pytest

import mimolearn as ml
from mimolearn import ofdm


def ser(found, frame):
    return np.mean(found.indices != frame.indices)


@pytest.mark.parametrize("oversampling", [1, 4])
@pytest.mark.parametrize("amplifier", [plain.saleh(6), plain.rapp(1)], ids=["Saleh", "Rapp"])
def test_learns_and_undoes_the_amplifier(over_the_air, amplifier, oversampling):
    frame = over_the_air(pattern="overlaid", amplifier=amplifier, oversampling=oversampling)
    found = ofdm.HardwareAwareReceiver(frame.grid).receive(frame.received)
    assert ser(found, frame) == 0 and found.locked.all()
    assert np.mean(ml.qam(16).nearest(found.linear_symbols) != frame.indices) > 0.01
    seen = (found.amplifiers.amplitudes > 0.3) & (found.amplifiers.amplitudes < 2)
    r = found.amplifiers.amplitudes[seen]
    for gain in found.amplifiers.gain()[:, seen]:
        ratio = gain * r / amplifier(r)
        np.testing.assert_allclose(ratio / ratio.mean(), 1, atol=0.05)


def test_learns_the_iq_image(over_the_air):
    frame = over_the_air(order=64, snr_db=25, image=0.08j)
    found = ofdm.HardwareAwareReceiver(frame.grid).receive(frame.received)
    np.testing.assert_allclose(found.amplifiers.image, 0.08j, atol=0.005)
    assert ser(found, frame) == 0 < ser(ofdm.LMMSE(frame.grid).receive(frame.received), frame)


@pytest.mark.parametrize(("antennas", "users", "snr_db"), [(8, 2, 5), (2, 1, 12)])
def test_does_no_harm_where_the_hardware_is_clean(over_the_air, antennas, users, snr_db):
    frame = over_the_air(antennas=antennas, users=users, snr_db=snr_db)
    found = ofdm.HardwareAwareReceiver(frame.grid).receive(frame.received)
    linear = ser(ofdm.LMMSE(frame.grid).receive(frame.received), frame)
    assert 0 < ser(found, frame) <= linear + np.sqrt(linear / frame.indices.size)
    assert not found.amplifiers.distortion().any() and not found.amplifiers.image.any()


@pytest.mark.slow
@pytest.mark.parametrize(("antennas", "users", "snr_db"), [(8, 2, 5), (2, 1, 12)])
def test_does_no_harm_on_average(over_the_air, antennas, users, snr_db):
    frames = [
        over_the_air(seed, antennas=antennas, users=users, snr_db=snr_db) for seed in range(40)
    ]
    ours, linear = (
        np.mean([ser(make(frame.grid).receive(frame.received), frame) for frame in frames])
        for make in (ofdm.HardwareAwareReceiver, ofdm.LMMSE)
    )
    assert ours < linear


@pytest.mark.parametrize(("bits", "amplifier"), [(1, None), (2, plain.saleh(6))])
def test_uses_the_converters_likelihood_despite_offsets(each_build, over_the_air, bits, amplifier):
    frame = over_the_air(
        pattern="overlaid", antennas=24, snr_db=12, amplifier=amplifier, offsets=[0.004, 0.003]
    )
    received, full_scale = plain.quantize(frame.received, bits)
    found = ofdm.HardwareAwareReceiver(frame.grid, ml.ADC(bits, full_scale)).receive(received)
    unaware = ofdm.HardwareAwareReceiver(frame.grid).receive(received)
    assert ser(found, frame) < min(0.01, ser(ofdm.LMMSE(frame.grid).receive(received), frame) / 5)
    error, otherwise = (np.mean(np.abs(f.symbols - frame.sent) ** 2) for f in (found, unaware))
    assert error < 0.8 * otherwise


def test_converters_that_do_not_fit_are_refused(over_the_air):
    frame = over_the_air()
    for adc, cause in [(ml.ADC(2, 1.0), "adc's levels"), (ml.ADC(2, [1, 1]), "adc has 2 antennas")]:
        with pytest.raises(ml.InputError, match=cause):
            ofdm.HardwareAwareReceiver(frame.grid, adc).receive(frame.received)


def test_track_carries_the_amplifiers_until_they_change(over_the_air):
    def curve_error(found, amplifier):
        r = found.amplifiers.amplitudes[40:256]
        ratio = found.amplifiers.gain()[:, 40:256] * r / amplifier(r)
        return np.mean(np.abs(ratio / ratio.mean(axis=1, keepdims=True) - 1) ** 2)

    short = {"pattern": "overlaid", "symbols": 4, "snr_db": 12}
    capture = over_the_air(**short, amplifier=plain.saleh(8), gaps=[0] * 6)
    receiver, frames = ofdm.HardwareAwareReceiver(capture.grid), np.split(capture.received, 6)
    alone = np.mean([curve_error(receiver.receive(each), plain.saleh(8)) for each in frames[3:]])
    assert receiver.evidence_ is None
    carried = [curve_error(receiver.track(each), plain.saleh(8)) for each in frames]
    assert np.mean(carried[3:]) < alone / 2
    changed = over_the_air(**short | {"snr_db": 20})
    assert ser(receiver.track(changed.received), changed) == 0
