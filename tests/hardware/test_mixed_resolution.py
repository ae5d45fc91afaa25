import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mimolearn as ml
from mimolearn import catalogue
from mimolearn.hardware.front_end import LEAST_DISTORTION_LOAD

QAM = ml.qam(16)
PATTERN = [1, 1, 2, 1, 1, 5, 1, None]
READERS = [part for part in catalogue.RECEIVERS if part.takes("adc") or part.takes("truth")]


@given(
    st.lists(st.none() | st.integers(1, 16), min_size=1, max_size=9),
    st.sampled_from([np.complex64, np.complex128]),
)
def test_each_antenna_converts_as_it_would_alone(noise, bits, dtype):
    y, bias = noise(0, 2, 20, len(bits)).astype(dtype), noise(1, len(bits))
    adc = pickle.loads(pickle.dumps(ml.ADC(bits, 1.5, bias)))
    alone = [ml.ADC(each, 1.5, bias[n])(y[..., n]) for n, each in enumerate(bits)]
    np.testing.assert_array_equal(adc(y), np.stack(alone, axis=-1), strict=True)
    np.testing.assert_array_equal(adc(y, out=y), np.stack(alone, axis=-1))


def test_a_pattern_repeats_and_each_resolution_gets_its_load():
    adc = ml.FrontEnd([1, 6, np.inf]).for_power(np.full(5, 2.0))
    assert adc.bits == (1, 6, None, 1, 6)
    one, six = LEAST_DISTORTION_LOAD[0], LEAST_DISTORTION_LOAD[5]
    np.testing.assert_array_equal(adc.full_scale, [one, six, np.inf, one, six])
    assert ml.FrontEnd(np.array([3, 3])) == ml.FrontEnd(3)
    assert (ml.ADC([3, 3], 1).bits, ml.ADC([3, 3], 1).antennas) == (3, 2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ml.ADC([], 1), "bits must be one value or a flat list"),
        (lambda: ml.FrontEnd([[1, 2]]), "bits must be one value or a flat list"),
        (lambda: ml.FrontEnd([1, 17]), "bits must be an integer"),
        (lambda: ml.ADC([1, None]), "full_scale is needed"),
        (lambda: ml.ADC([1, None], [np.inf, 1]), "full_scale must be positive and finite"),
        (lambda: ml.ADC([1, 2], [1, 1, 1]), "bits has 2 values but full_scale has 3"),
        (lambda: ml.ADC([1, 2], 1)(np.ones((4, 3))), "2 antennas"),
        (lambda: ml.ADC([1, None], 1)([[0, np.nan]]), "y holds NaN"),
        (lambda: ml.FrontEnd([1, 2, 3]).for_power(np.ones(2)), "3 values, but there are 2"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ml.InputError, match=cause):
        call()


def test_a_sweep_lies_between_those_of_its_resolutions():
    def ser(bits):
        channel = ml.RayleighChannel(16, 2)
        uplink = ml.Uplink(constellation=QAM, channel=channel, front_end=ml.FrontEnd(bits))
        sizes = {"pilot_length": 100, "data_length": 2000, "trials": 3, "rng": 0}
        receivers = {"rx": lambda truth: ml.BussgangLMMSE(QAM, truth.adc)}
        return ml.simulate(uplink, receivers, 8, **sizes).rows[0].ser

    assert ser(1) > 2 * ser([1, 8]) > 4 * ser(8)


@pytest.fixture(scope="module")
def frames(small_link):
    link = small_link(8, users=2, amplifier=None, front_end=ml.FrontEnd(PATTERN, bias=0.2))
    return link.transmit(200), link.transmit(3000)


@pytest.mark.parametrize("part", READERS, ids=lambda part: part.name)
def test_receivers_use_each_antennas_cells_and_save_them(frames, part, tmp_path):
    pilots, data = frames
    receiver = part.cls(QAM, data.truth if part.takes("truth") else data.truth.adc)
    ser = [
        np.mean(each.fit(pilots.received, pilots.symbols).detect(data.received) != data.indices)
        for each in (receiver, ml.MMSE(QAM))
    ]
    assert ser[0] < ser[1] / (2 if "lmmse" in part.name else 4)
    ml.save(receiver, tmp_path / "model")
    loaded = ml.load(tmp_path / "model")
    assert loaded.adc.bits == tuple(PATTERN) * 3
    np.testing.assert_array_equal(loaded.llr(data.received[:99]), receiver.llr(data.received[:99]))


@pytest.mark.parametrize("fine", [16, None])
def test_fine_antennas_stay_steady_on_the_fewest_pilots(noise, fine):
    qpsk, pilots = ml.qam(4), np.fft.fft(np.eye(4))
    for seed in range(0, 24, 3):
        channel, indices = (
            noise(seed, 32, 4),
            np.random.default_rng(seed).integers(4, size=(500, 4)),
        )
        y = np.vstack([pilots, qpsk.points[indices]]) @ channel.T + noise(seed + 1, 504, 32) / 2
        adc = ml.FrontEnd([1, fine]).for_signal(y)
        receiver = ml.HardwareAwareReceiver(qpsk, adc).fit(adc(y[:4]), pilots)
        assert np.mean(receiver.detect(adc(y[4:])) != indices) < 0.02


def test_detect_takes_a_receiver_with_mixed_converters(frames):
    pilots, data = frames
    receiver = ml.HardwareAwareReceiver(QAM, data.truth.adc)
    capture = np.vstack([pilots.received, data.received])
    result = ml.detect(capture, pilots=pilots.symbols, receiver=receiver)
    expected = receiver.fit(pilots.received, pilots.symbols).detect(data.received)
    assert np.mean(result.indices != expected) < 2e-3
