"""What outer layers ask of a receiver, in place of testing its class."""

import tracemalloc

import numpy as np
import pytest

import mimolearn as ml

QAM = ml.qam(16)
LINEAR = [ml.MMSE, ml.MRC, ml.BussgangLMMSE, ml.NaturalELM, ml.OnlineELM, ml.HardwareAwareReceiver]


@pytest.fixture(scope="module")
def frame(small_link):
    return small_link(25).transmit(200)


@pytest.mark.parametrize("cls", LINEAR)
def test_the_linear_form_decides_as_detect_does(cls, frame):
    receiver = type("Renamed", (cls,), {})(QAM)
    assert receiver.linear_form() is None
    weights, decide, _ = receiver.fit(frame.received, frame.symbols).linear_form()
    np.testing.assert_array_equal(
        decide(frame.received.view(float) @ weights), receiver.detect(frame.received)
    )


@pytest.mark.parametrize("method", ["detect", "equalize", "track"])
@pytest.mark.parametrize("cls", LINEAR)
def test_an_override_has_no_linear_form(cls, method, frame):
    subclass = type("Own", (cls,), {method: lambda self, received: None})
    assert subclass(QAM).fit(frame.received, frame.symbols).linear_form() is None
    receiver = cls(QAM).fit(frame.received, frame.symbols)
    setattr(receiver, method, lambda received: None)
    assert receiver.linear_form() is None


@pytest.mark.parametrize("cls", [ml.NaturalELM, ml.OnlineELM, ml.SigmoidELM])
def test_the_memory_need_is_near_the_measured_peak(cls, noise):
    received, pilots, receiver = noise(0, 300, 150), noise(1, 300, 2), cls(QAM)
    need = sum(receiver.memory_need(150, 2, 300, "pilot_length = 300").values())
    tracemalloc.start()
    receiver.fit(received, pilots)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.4 < peak / need < 2.5


def test_a_seed_is_taken_only_where_none_was_given(frame):
    def output(receiver):
        return receiver.fit(frame.received, frame.symbols).equalize(frame.received)

    unseeded, expected = ml.SigmoidELM(QAM, 16), output(ml.SigmoidELM(QAM, 16, rng=0))
    np.testing.assert_array_equal(output(unseeded.seeded(0)), expected)
    np.testing.assert_array_equal(output(ml.SigmoidELM(QAM, 16, rng=0).seeded(1)), expected)
    assert unseeded.rng is None


@pytest.mark.parametrize(
    ("cls", "settings"),
    [(ml.HardwareAwareReceiver, {"detector": "ep", "rounds": 2}), (ml.TrackingReceiver, {})],
)
def test_with_adc_gives_an_unfitted_copy(cls, settings, frame):
    fitted = cls(QAM, **settings).fit(frame.received, frame.symbols)
    made = fitted.with_adc(frame.truth.adc)
    assert (type(made), vars(made)) == (cls, vars(cls(QAM, frame.truth.adc, **settings)))
    assert fitted.adc is None
    with pytest.raises(ml.InputError, match="adc must be an ADC"):
        fitted.with_adc(3)
