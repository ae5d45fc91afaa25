"""The converter and the amplifier beside tuned NumPy."""

import numpy as np
import pytest

import mimolearn as ml


def noise(*shape):
    return np.random.default_rng(0).normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]


@pytest.mark.parametrize("route", ["mimolearn", "in-place NumPy"])
@pytest.mark.parametrize("given_out", [False, True])
def test_adc(race, route, given_out):
    y, bias, step = 3 * noise(3000, 256), 0.1 * noise(256), 7.5 / 32
    adc, out = ml.ADC(6, 7.5, bias), np.empty_like(y)

    def in_place():
        levels = np.add(y, bias, out=out).view(float)
        levels *= 1 / step
        np.floor(levels, out=levels)
        np.clip(levels, -32, 31, out=levels)
        levels += 0.5
        levels *= step
        return out

    np.testing.assert_array_equal(adc(y), in_place())
    call = (lambda: adc(y, out=out if given_out else None)) if route == "mimolearn" else in_place
    race(
        "ADC, 3000 x 256" + ", out=" * given_out, call, {"in-place NumPy": 4 if given_out else 2.5}
    )


@pytest.mark.parametrize("route", ["mimolearn", "tuned NumPy"])
def test_saleh(race, route):
    x, amplifier = noise(10**6), ml.Saleh()

    def tuned():
        """In cache-sized chunks, with real cosines and sines."""
        out = np.empty_like(x)
        for first in range(0, len(x), 8192):
            chunk, target = x[first : first + 8192], out[first : first + 8192]
            power = chunk.real**2 + chunk.imag**2
            phase, gain = 2.53 * power / (1 + 2.82 * power), 1.96 / (1 + 0.99 * power)
            np.multiply(np.cos(phase), gain, out=target.real)
            np.multiply(np.sin(phase), gain, out=target.imag)
            target *= chunk
        return out

    np.testing.assert_allclose(amplifier(x), tuned())
    race(
        "Saleh, a million samples",
        (lambda: amplifier(x)) if route == "mimolearn" else tuned,
        {"tuned NumPy": 8},
    )
