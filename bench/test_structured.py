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
    "natural ELM": (lambda adc: ml.NaturalELM(QAM), {"pilot_length": 3000}),
    "hardware-aware": (lambda adc: ml.HardwareAwareReceiver(QAM, adc), {"pilot_length": 100}),
    "tracking": (
        lambda adc: ml.TrackingReceiver(QAM, adc),
        {"pilot_length": 100, "speed_kmh": 100},
    ),
    "1-bit EP": (lambda adc: ml.HardwareAwareReceiver(QAM, adc), {"pilot_length": 300, "bits": 1}),
}


def fitted(name):
    make, link = CASES[name]
    pilots, data = frames(**link)
    receiver = make(data.truth.adc)
    assert (
        np.mean(receiver.fit(pilots.received, pilots.symbols).detect(data.received) != data.indices)
        < 1e-2
    )
    return receiver, pilots, data


@pytest.mark.parametrize("route", ["mimolearn", "natural ELM"])
def test_fit(race, route):
    receiver, pilots, _ = fitted("hardware-aware" if route == "mimolearn" else route)
    case = "Hardware-aware fit, 100 pilots against 3000"
    race(case, lambda: receiver.fit(pilots.received, pilots.symbols), {"natural ELM": 4})


@pytest.mark.parametrize("route", ["mimolearn", "natural ELM"])
@pytest.mark.parametrize(
    ("name", "most"), [("hardware-aware", 1.5), ("tracking", 40), ("1-bit EP", 200)]
)
def test_detect(race, route, name, most):
    receiver, _, data = fitted(name if route == "mimolearn" else route)
    race(
        f"Detecting 4096 channel uses, {name}",
        lambda: receiver.detect(data.received),
        {"natural ELM": 1 / most},
    )
