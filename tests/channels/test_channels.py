import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import j0

import mimolearn as ml
from mimolearn.channels.rays import ray_offsets


@pytest.mark.parametrize(("dtype", "atol"), [(np.complex64, 1e-5), (np.complex128, 1e-9)])
@pytest.mark.parametrize("speed_kmh", [0, 300])
@pytest.mark.parametrize("start", [0, 10**8])
def test_apply_uses_each_symbols_own_matrix(each_build, noise, dtype, atol, speed_kmh, start):
    draw, x = ml.RayChannel(9, 3, speed_kmh).draw(0), noise(0, 20, 3).astype(dtype)
    expected = [draw.matrix(start + t) @ x[t] for t in range(20)]
    np.testing.assert_allclose(draw.apply(x, start), expected, atol=atol)


@given(st.integers(0, 30))
def test_motion_is_continuous_across_calls(noise, cut):
    draw, x = ml.RayChannel(8, 2, 500).draw(1), noise(0, 30, 2)
    pieces = np.concatenate([draw.apply(x[:cut], 100), draw.apply(x[cut:], 100 + cut)])
    np.testing.assert_allclose(pieces, draw.apply(x, 100), atol=1e-13)


def test_time_correlation_is_bessel():
    channel = ml.RayChannel(4, 20_000, speed_kmh=100)
    assert channel.doppler_hz == pytest.approx(185.3, abs=0.1)
    draw = channel.draw(0)
    for lag in [0, 500, 1000, 2066, 3300, 6000]:
        correlation = np.mean(draw.matrix(700 + lag) * draw.matrix(700).conj())
        assert correlation == pytest.approx(j0(2 * np.pi * 185.3e-6 * lag), abs=0.02)


def test_spatial_correlation_follows_the_angles():
    channel = ml.RayChannel(4, 20_000).draw(0).matrix()
    mean, offset = np.meshgrid(*[np.linspace(-np.pi / 2, np.pi / 2, 801)] * 2)
    density = np.exp(-np.sqrt(2) * np.abs(offset) / np.radians(10))
    for gap in range(4):
        expected = np.average(np.cos(np.pi * gap * np.sin(mean + offset)), weights=density)
        assert np.mean(channel[gap] * channel[0].conj()) == pytest.approx(expected, abs=0.025)


def test_ray_offsets_are_truncated_laplacian():
    offsets = np.degrees(ray_offsets(np.random.default_rng(0), 10, (300, 300)))
    assert offsets.std() == pytest.approx(10, rel=0.02)
    assert np.abs(offsets).mean() == pytest.approx(10 / np.sqrt(2), rel=0.02)
    wide = ray_offsets(np.random.default_rng(0), 80, (99, 99))
    assert 1.5 < np.abs(wide).max() <= np.pi / 2


def test_users_fade_only_if_asked():
    def powers(**options):
        return np.mean(np.abs(ml.RayChannel(256, 500, **options).draw(0).matrix()) ** 2, axis=0)

    assert np.median(np.abs(powers() - 1)) < 0.1  # rays at nearly one angle still interfere
    assert powers(equal_power=False).std() > 0.4
    assert powers(equal_power=False).mean() == pytest.approx(1, abs=0.07)


def test_measured_channel_keeps_or_evens_out_powers(noise):
    vectors = noise(0, 3, 50) * np.array([[1e-3], [2e-3], [4e-3]])
    matrix = ml.MeasuredChannel(vectors, 3).draw(0).matrix()
    expected = np.linalg.norm(vectors, axis=1) / np.sqrt(np.mean(np.abs(vectors) ** 2))
    np.testing.assert_allclose(np.sort(np.linalg.norm(matrix, axis=0)), expected)
    even = ml.MeasuredChannel(vectors, 2, equal_power=True).draw(0).matrix()
    np.testing.assert_allclose(np.mean(np.abs(even) ** 2, axis=0), 1)
    with pytest.raises(ValueError, match="only 3 rows"):
        ml.MeasuredChannel(vectors, 4)


def test_correlation_falls_exponentially_along_the_array():
    matrix = ml.RayleighChannel(6, 100_000, correlation=0.7).draw(0).matrix()
    lags = np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
    np.testing.assert_allclose(matrix @ matrix.conj().T / 100_000, 0.7**lags, atol=0.015)


@pytest.mark.parametrize("k_factor_db", [-3, 10])
def test_rician_amplitudes_and_directions(k_factor_db):
    channel = ml.RicianChannel(2, 20_000, k_factor_db=k_factor_db, max_angle_deg=30)
    matrix, k = channel.draw(0).matrix(), 10 ** (k_factor_db / 10)
    rice = stats.rice(np.sqrt(2 * k), scale=np.sqrt(0.5 / (1 + k)))
    assert stats.kstest(np.abs(matrix[1]), rice.cdf).pvalue > 0.01
    steering = np.cos(np.pi * np.sin(np.linspace(-1, 1, 999) * np.pi / 6)).mean()
    assert np.mean(matrix[1] * matrix[0].conj()) == pytest.approx(steering * k / (1 + k), abs=0.02)


@pytest.mark.parametrize(
    "options", [{"correlation": 1}, {"correlation": -0.1}, {"k_factor_db": "3"}]
)
def test_impossible_fading_is_refused(options):
    with pytest.raises(ml.InputError, match=next(iter(options))):
        ml.RicianChannel(4, 2, **options)
