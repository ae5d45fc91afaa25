"""The hardware-aware receivers' speed beside the natural ELM's."""

import numpy as np
import pytest

import mimolearn as ml

QAM = ml.qam(16)


def frames(pilot_length, bits=6, speed_kmh=0):
    channel, front_end = ml.RayChannel(speed_kmh=speed_kmh), ml.FrontEnd(bits)
    uplink = ml.Uplink(
        constellation=QAM, amplifier=ml.Saleh(9), channel=channel, front_end=front_end
    )
    link = uplink.start(10, rng=0)
    return link.transmit(pilot_length), link.transmit(4096)


CASES = {
    "natural-ELM": (lambda adc: ml.NaturalELM(QAM), {"pilot_length": 3000}),
    "hardware-aware": (lambda adc: ml.HardwareAwareReceiver(QAM, adc), {"pilot_length": 100}),
    "tracking": (
        lambda adc: ml.TrackingReceiver(QAM, adc),
        {"pilot_length": 100, "speed_kmh": 100},
    ),
    "1-bit-EP": (lambda adc: ml.HardwareAwareReceiver(QAM, adc), {"pilot_length": 300, "bits": 1}),
}


@pytest.mark.parametrize("route", ["natural-ELM", "hardware-aware"])
@pytest.mark.benchmark(group="fit: the ELM on 3000 pilots, ours on 100")
def test_fit(benchmark, route):
    make, link = CASES[route]
    pilots, data = frames(**link)
    receiver = benchmark(make(data.truth.adc).fit, pilots.received, pilots.symbols)
    assert np.mean(receiver.detect(data.received) != data.indices) < 1e-3


@pytest.mark.parametrize("route", CASES)
@pytest.mark.benchmark(group="detect 4096 channel uses")
def test_detect(benchmark, route):
    make, link = CASES[route]
    pilots, data = frames(**link)
    receiver = make(data.truth.adc).fit(pilots.received, pilots.symbols)
    assert np.mean(benchmark(receiver.detect, data.received) != data.indices) < 1e-2
