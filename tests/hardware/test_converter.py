import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import mimolearn as ml
from mimolearn.hardware.front_end import LEAST_DISTORTION_LOAD


@pytest.mark.parametrize("antennas", [1, 7, 33])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("bits", [1, 3, 6])
def test_adc_picks_the_nearest_level(each_build, noise, antennas, dtype, bits):
    y, bias = (3 * noise(0, 2, 25, antennas)).astype(dtype), noise(1, antennas)
    full_scale = np.linspace(1, 5, antennas)
    levels = np.outer(full_scale, (np.arange(2**bits) + 0.5) / 2 ** (bits - 1) - 1)

    def nearest(x):
        return levels[np.arange(antennas), np.abs(x[..., None] - levels).argmin(axis=-1)]

    expected = nearest((y + bias).real) + 1j * nearest((y + bias).imag)
    np.testing.assert_allclose(ml.ADC(bits, full_scale, bias)(y), expected, rtol=1e-6)


def test_adc_has_no_extra_level(each_build):
    out = ml.ADC(bits=2, full_scale=1)([-5, -1, -0.5, -1e-12, 0, 0.5, 1, 5])
    np.testing.assert_array_equal(out.real, [-0.75, -0.75, -0.25, -0.25, 0.25, 0.75, 0.75, 0.75])


@given(st.integers(1, 16), st.floats(1e-6, 1e6))
def test_adc_has_exactly_its_levels_and_keeps_them(bits, full_scale):
    adc = ml.ADC(bits, full_scale)
    out = adc(np.linspace(-1.5, 1.5, 2 ** (bits + 2))[:, None] * full_scale)
    assert len(np.unique(out.real)) == 2**bits
    np.testing.assert_array_equal(adc(out), out)


def test_out_may_be_the_input_and_bad_input_stays_whole(noise):
    adc, y = ml.ADC(4, 2, 0.1), noise(0, 9, 5)
    expected = adc(y)
    shifted = y.copy()
    np.testing.assert_array_equal(adc(shifted[:-1], out=shifted[1:]), expected[:-1])
    spoilt = np.append(y, np.nan)
    with pytest.raises(ValueError, match="y holds NaN"):
        adc(spoilt, out=spoilt)
    np.testing.assert_array_equal(spoilt[:-1], y.ravel())
    assert adc(y, out=y) is y
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("bits", range(1, 17))
def test_default_load_distorts_least(bits):
    nodes, weights = np.polynomial.legendre.leggauss(12)

    def distortion(load):
        step = load / 2 ** (bits - 1)
        levels = np.arange(step / 2, load, step)
        error = nodes * step / 2
        inside = np.sum(weights * error**2 * norm.pdf(levels[:, None] + error)) * step / 2
        tail = np.linspace(load, 12, 20001)
        return inside + np.trapezoid((tail - levels[-1]) ** 2 * norm.pdf(tail), tail)

    load = LEAST_DISTORTION_LOAD[bits - 1]
    assert distortion(load) < min(distortion(load * 0.998), distortion(load * 1.002))


def test_front_end_sets_each_antennas_range_and_bias(noise):
    y = noise(0, 4000, 4) * [1, 10, 1e-3, 0]
    adc = ml.FrontEnd(6, load=2, bias=0.1).for_signal(y, rng=1)
    np.testing.assert_allclose(adc.full_scale[:3], np.sqrt(2) * np.array([1, 10, 1e-3]), rtol=0.03)
    assert 0.03 < np.abs(adc.bias.view(float)).max() <= 0.1
    unquantized = ml.FrontEnd(None, bias=0.1).for_signal(y, rng=1)
    np.testing.assert_array_equal(unquantized(y), y + adc.bias)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ml.ADC(0, 1), "bits"),
        (lambda: ml.ADC(2.5, 1), "bits"),
        (lambda: ml.FrontEnd(17), "bits"),
        (lambda: ml.ADC(6), "full_scale"),
        (lambda: ml.ADC(6, [1, 0]), "full_scale"),
        (lambda: ml.ADC(6, [1, 1], [0, 0, 0]), "bias has 3"),
        (lambda: ml.ADC(6, [1, 1])(np.ones((2, 3))), "2 antennas"),
        (lambda: ml.ADC(6, 1)(np.ones(3), out=np.ones(3)), "out must be"),
        (lambda: ml.FrontEnd(6).for_signal(np.zeros((4, 2))), "zero on every antenna"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shift", [0, 1, 3])
def test_thresholds_fall_where_a_division_puts_them(each_build, dtype, shift):
    step = np.random.default_rng(0).uniform(0.01, 3, 37).astype(dtype)
    edges = np.arange(-130, 131, dtype=dtype)[:, None] * step
    x = np.vstack([edges, np.nextafter(edges, dtype(-np.inf)), np.full_like(edges, 1e38)])
    x[x == -np.nextafter(dtype(0), dtype(1))] = 0
    y = x + 1j * x[::-1]
    out = np.empty(y.size + shift, y.dtype)[shift:].reshape(y.shape)
    with np.errstate(over="ignore"):
        expected = step * (np.clip(np.floor(x / step), -128, 127) + dtype(0.5))
    np.testing.assert_array_equal(ml.ADC(8, step * 128)(y, out=out), expected + 1j * expected[::-1])
