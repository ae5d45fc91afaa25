import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy.special import j0

import mimolearn as ml

PROFILES = [f"TDL-{letter}" for letter in "ABCDE"]


@pytest.mark.parametrize("profile", PROFILES)
def test_draws_have_unit_power_and_the_rms_delay_spread(profile):
    draw = ml.MultipathChannel(100, 100, profile, 100e-9).draw(0)
    powers, delays = np.mean(np.abs(draw.gains()[0]) ** 2, axis=(0, 1)), draw.delays_s[0]
    assert powers.sum() == pytest.approx(1, rel=0.02)
    assert np.sqrt(np.cov(delays, aweights=powers, ddof=0)) == pytest.approx(100e-9, rel=0.02)


@pytest.mark.skipif(not find_spec("sionna"), reason="needs the peers extra")
@pytest.mark.parametrize("profile", PROFILES)
def test_the_tables_are_sionnas(profile):
    file = next(Path(find_spec("sionna").origin).parent.rglob(f"{profile}.json"))
    theirs, ours = json.loads(file.read_text()), ml.MultipathChannel(1, 1, profile, 1.0)
    powers = 10 ** (np.array(theirs["powers"]) / 10)
    np.testing.assert_allclose(ours.path_delays_s, theirs["delays"])
    np.testing.assert_allclose(ours.path_powers, powers / powers.sum())


@pytest.mark.parametrize("angular_spread_deg", [None, 10])
def test_paths_are_gaussian_with_jakes_autocorrelation(angular_spread_deg):
    options = {"delays_s": np.zeros(30), "angular_spread_deg": angular_spread_deg}
    channel = ml.MultipathChannel(2, 300, speed_kmh=120, **options)
    assert channel.doppler_hz == pytest.approx(389.2, abs=0.1)
    lags = np.linspace(0, 10e-3, 25)
    gains = channel.draw(1).gains(0.7 + lags).reshape(len(lags), -1) * np.sqrt(30)
    found = np.mean(gains * gains[0].conj(), axis=1)
    np.testing.assert_allclose(found, j0(2 * np.pi * channel.doppler_hz * lags), atol=0.035)
    assert np.mean(np.abs(gains) ** 4) == pytest.approx(2, abs=0.06)


@pytest.mark.parametrize(("profile", "k_factor_db"), [("TDL-D", 13.3), ("TDL-E", 22)])
def test_a_line_of_sight_is_a_plane_wave_with_its_own_doppler(profile, k_factor_db):
    channel = ml.MultipathChannel(8, 500, profile, speed_kmh=50)
    now, later = channel.draw(2).gains([0, 1e-3])
    direct, scattered = now[..., 0], now[..., 1]
    turn = np.exp(2j * np.pi * 0.7 * channel.doppler_hz * 1e-3)
    np.testing.assert_allclose(later[..., 0], direct * turn)
    np.testing.assert_allclose(direct[2:] * direct[:-2], direct[1:-1] ** 2)
    ratio = np.mean(np.abs(direct) ** 2) / np.mean(np.abs(scattered) ** 2)
    assert 10 * np.log10(ratio) == pytest.approx(k_factor_db, abs=0.2)


def test_angles_correlate_the_antennas_as_the_ray_channels_do():
    paths = ml.MultipathChannel(4, 20_000, delays_s=[0] * 5, angular_spread_deg=10).draw(3)
    rays = ml.RayChannel(4, 20_000, equal_power=False).draw(3)
    ours, theirs = paths.gains()[0].sum(axis=-1), rays.matrix()
    # The mean angle is uniform in both, so a fourth moment is what shows the spread.
    moments = [np.mean(np.abs(each[0] * each) ** 2, axis=1) for each in (ours, theirs)]
    np.testing.assert_allclose(*moments, rtol=0.08)
    assert moments[0][1] > 1.6


@pytest.mark.parametrize("profile", ["TDL-A", "tdl_d"])
def test_a_seed_gives_the_same_channel_at_time_zero_at_any_speed(profile):
    still, moving = (ml.MultipathChannel(3, 2, profile, speed_kmh=v).draw(4) for v in (0, 90))
    np.testing.assert_allclose(moving.gains(), still.gains([5.0]), atol=1e-14)


def test_impulse_responses_keep_or_equalize_the_users_powers(noise):
    gains = (noise(0, 6, 4, 2, 3) * np.array([[1e-24], [2e-24]])).astype(np.complex64)
    kept, equal = (
        ml.ImpulseResponses(gains, [0, 1e-7, 3e-7], equal_power=e) for e in (False, True)
    )
    power = np.sum(np.abs(kept.gains) ** 2, axis=3)
    assert power.mean() == pytest.approx(1) and power[..., 1].mean() > 2 * power[..., 0].mean()
    np.testing.assert_allclose(np.sum(np.abs(equal.gains) ** 2, axis=3).mean(axis=1), 1, 1e-5)
    assert len({kept.draw(seed).gains().tobytes() for seed in range(60)}) == 6


@pytest.mark.parametrize(
    ("shape", "spread"),
    [((3,), (1, 1, 3)), ((6, 3), (6, 1, 3)), ((2, 3), (1, 2, 3)), ((6, 1, 2, 3), (6, 2, 3))],
)
def test_delays_may_be_for_each_draw_and_user(noise, shape, spread):
    delays = np.random.default_rng(0).random(shape)
    found = ml.ImpulseResponses(noise(0, 6, 4, 2, 3), delays).delays_s
    np.testing.assert_array_equal(found, np.broadcast_to(delays.reshape(spread), (6, 2, 3)))


def test_the_delays_of_paths_without_gain_are_ignored():
    channel = ml.ImpulseResponses([[[[1, 0, 0]]]], [1e-7, 1.0, -1.0])
    assert channel.delays_s.ravel().tolist() == [1e-7, 0, 0]


def test_sampled_gains_are_interpolated_in_time():
    def path(times):
        return np.exp(2j * np.pi * 300 * times)

    gains = path(1e-4 * np.arange(30)).reshape(1, 1, 1, 1, -1)
    times = np.linspace(0, 2.9e-3, 101)
    found = ml.ImpulseResponses(gains, [0], interval_s=1e-4).draw().gains(times)
    np.testing.assert_allclose(found.ravel(), path(times), atol=1e-4)


ONES = np.ones((2, 3, 2, 4))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ml.MultipathChannel(2, 2, "CDL-F"), "unknown profile"),
        (lambda: ml.MultipathChannel(2, 2, speed_kmh=-1), "speed_kmh"),
        (lambda: ml.MultipathChannel(2, 2, carrier_hz=3.5), "carrier_hz is in Hz"),
        (lambda: ml.RayChannel(2, 2, carrier_hz=28_000), "carrier_hz is in Hz"),
        (lambda: ml.MultipathChannel(2, 2, powers_db=[0]), "needs delays_s"),
        (lambda: ml.MultipathChannel(2, 2, "TDL-A", delays_s=[0]), "replaces profile"),
        (lambda: ml.MultipathChannel(2, 2, delays_s=[0, -1]), "negative"),
        (lambda: ml.MultipathChannel(2, 2, delays_s=[0], powers_db=[0, 1]), "2 powers for 1"),
        (lambda: ml.ImpulseResponses(ONES[0], [0] * 4), "gains must have shape"),
        (lambda: ml.ImpulseResponses(0 * ONES, [0] * 4), "all zero"),
        (lambda: ml.ImpulseResponses(np.nan * ONES, [0] * 4), "NaN"),
        (lambda: ml.ImpulseResponses(ONES, [0] * 3), "delays_s must have shape"),
        (lambda: ml.ImpulseResponses(ONES, np.eye(2, 4)), "each draw or for each user"),
        (lambda: ml.ImpulseResponses(ONES, [0] * 4, interval_s=1), "no last axis"),
        (lambda: ml.Uplink(constellation=ml.qam(4), channel=ml.MultipathChannel(2, 2)), "ofdm.Up"),
    ],
)
def test_bad_input_names_its_cause(make, words):
    with pytest.raises(ml.InputError, match=words):
        make()
