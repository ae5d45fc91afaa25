import numpy as np
import pytest

import mimolearn as ml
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
@pytest.mark.parametrize("channel", [ml.RayChannel(13, 3), ml.RayChannel(300, 2, speed_kmh=200)])
@pytest.mark.parametrize(
    "receiver", [ml.NaturalELM(QAM), ml.HardwareAwareReceiver(QAM, detector="lmmse")]
)
def test_fused_and_plain_routes_decide_alike(each_build, dtype, front_end, channel, receiver):
    amplifiers = [ml.Saleh(3), ml.Rapp(), None][: channel.users]
    uplink = ml.Uplink(
        constellation=QAM, amplifier=amplifiers, channel=channel, front_end=front_end
    )
    results = []
    for make in (fused_route, plain_route):
        link = uplink.start(-3, rng=0, dtype=dtype)
        pilots = link.transmit(40)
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
