from types import SimpleNamespace

import numpy as np
import pytest

import mimolearn as ml
from mimolearn.channels import FixedDraw
from mimolearn.narrowband.routes import fused_route, plain_route

QAM = ml.qam(16)
FRONT_ENDS = [
    None,
    ml.FrontEnd(None, bias=0.3),
    ml.FrontEnd(1),
    ml.FrontEnd(5, bias=0.3),
    ml.ADC(3, 2.0),
]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize(
    ("channel", "receiver"),
    [
        (ml.RayChannel(13, 3), ml.NaturalELM(QAM)),
        (ml.RayChannel(300, 2, speed_kmh=200), ml.NaturalELM(QAM)),
        (ml.RayChannel(13, 3), ml.HardwareAwareReceiver(QAM, detector="lmmse")),
    ],
)
def test_fused_and_plain_routes_decide_alike(each_build, dtype, front_end, channel, receiver):
    amplifiers = [ml.Saleh(3), ml.Rapp(), None][: channel.users]
    uplink = ml.Uplink(
        constellation=QAM, amplifier=amplifiers, channel=channel, front_end=front_end
    )
    results = []
    for make in (fused_route, plain_route):
        link = uplink.start(-3, rng=0, dtype=dtype)
        pilots = link.transmit(100)
        route = make(link, receiver.fit(pilots.received, pilots.symbols))
        results.append(np.concatenate([route.step(length) for length in (1, 130, 269)], axis=1))
    (sent, fused), (same_sent, plain) = results
    np.testing.assert_array_equal(sent, same_sent)
    assert np.sum(fused != plain) <= (dtype is np.complex64)
    assert np.sum(plain != sent) > 20


def test_own_parts_give_the_same_counts_as_built_in_ones():
    class OwnReceiver(ml.NaturalELM):
        def detect(self, received):
            return super().detect(received).astype(np.int8)[:, ::-1].copy()[:, ::-1]

    def rows(amplifier, receiver):
        parts = {"channel": ml.RayChannel(20, 3, 50), "front_end": ml.FrontEnd(4, bias=0.1)}
        uplink = ml.Uplink(constellation=QAM, amplifier=amplifier, **parts)
        options = {"pilot_length": 200, "data_length": 15_000, "position_bins": 3}
        return ml.simulate(uplink, {"ELM": receiver}, 5, **options, trials=2, rng=0).rows

    built_in = rows(ml.Saleh(6), ml.NaturalELM(QAM))
    assert rows(ml.Saleh(6), OwnReceiver(QAM)) == built_in
    assert rows(lambda x: ml.Saleh(6)(x), ml.NaturalELM(QAM)) == built_in


def test_a_subclass_or_a_wrong_size_is_never_fused(small_link):
    class Contrary(ml.ZeroForcing):
        def detect(self, received):
            return 15 - super().detect(received)

    link = small_link()
    channel = link.truth.channel
    assert fused_route(link, ml.ZeroForcing(QAM, channel)) is not None
    for receiver in (Contrary(QAM, channel), ml.ZeroForcing(QAM, channel[1:]), ml.ZeroForcing(QAM)):
        assert fused_route(link, receiver) is None


class Forwarding:
    """A user's wrapper, which changes one method and forwards the rest."""

    def __init__(self, part):
        self.part = part

    def __getattr__(self, name):
        return getattr(object.__getattribute__(self, "part"), name)

    def detect(self, received):
        return 15 - self.part.detect(received)

    def __call__(self, x):
        return self.part(np.roll(x, 1))


class Echo(ml.Saleh):
    def __call__(self, x):
        return super().__call__(x + np.roll(x, 1))


class Inverting(ml.ADC):
    def __call__(self, y):
        return -super().__call__(y)


class Fading(FixedDraw):
    def apply(self, x, start=0):
        return super().apply(x) / (1 + start)


def drawing(draw):
    return SimpleNamespace(antennas=24, users=3, draw=lambda rng: draw)


@pytest.mark.parametrize(
    "part",
    [
        {"amplifier": Echo()},
        {"amplifier": Forwarding(ml.Saleh())},
        {"front_end": Inverting(6, 4.0)},
        {"front_end": ml.ADC(6, np.ones(23))},
        {"front_end": Forwarding(ml.ADC(6, 4.0))},
        {"channel": drawing(Fading(np.eye(24, 3)))},
        {"channel": drawing(FixedDraw(np.eye(23, 3))), "front_end": None},
    ],
)
def test_a_part_that_does_more_than_it_says_is_never_fused(small_link, part):
    assert fused_route(small_link(**part), ml.ZeroForcing(QAM, np.eye(24, 3))) is None


def test_a_wrapped_receiver_is_never_fused(small_link):
    assert fused_route(small_link(), Forwarding(ml.ZeroForcing(QAM, np.eye(24, 3)))) is None


def test_a_users_front_end_may_set_its_range_from_the_power(small_link):
    class GainControl:
        def for_power(self, power, rng):
            return ml.ADC(3, 2 * np.sqrt(power / 2))

    own, built_in = (small_link(front_end=each) for each in (GainControl(), ml.FrontEnd(3, 2)))
    np.testing.assert_array_equal(own.transmit(50).received, built_in.transmit(50).received)


def test_a_users_amplifier_may_declare_itself_memoryless(small_link):
    class Limiter:
        memoryless = True

        def __call__(self, x):
            return x / np.maximum(np.abs(x), 1)

    receiver = ml.ZeroForcing(QAM, small_link().truth.channel)
    fused = fused_route(small_link(amplifier=Limiter()), receiver)
    plain = plain_route(small_link(amplifier=Limiter().__call__), receiver)
    np.testing.assert_array_equal(fused.step(200), plain.step(200))
