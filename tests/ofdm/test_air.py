"""The uplink's samples, against sums of sinusoids evaluated one path and one sample at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mimolearn as ml
from mimolearn import ofdm


def spectra(grid, samples):
    bodies = samples[grid.body_starts[:, None] + np.arange(grid.fft_size)]
    return np.fft.fftshift(np.fft.fft(bodies, axis=1, norm="ortho"), axes=1)


def on_air(slots, user, times):
    """A user's continuous signal at any times, in samples. It is silent before time 0."""
    out, first = np.zeros(len(times), complex), 0
    for slot in slots:
        grid, size = slot.grid, slot.grid.fft_size
        elements = spectra(grid, slot.truth.amplify(grid.modulate(slot.indices)))
        for values, body, prefix in zip(
            elements, first + grid.body_starts, grid.prefix, strict=True
        ):
            now = (times >= body - prefix - 1e-7) & (times < body + size - 1e-7)
            cycles = np.outer(times[now] - body, np.arange(size) - size // 2) / size
            out[now] = np.exp(2j * np.pi * cycles) @ values[:, user] / np.sqrt(size)
        first += grid.length
    return out


def brute_force(link, slots):
    uplink, grid = link.uplink, slots[0].grid
    rate, times = grid.fft_size * grid.spacing_hz, np.arange(sum(s.grid.length for s in slots))
    gains, total = link.draw.gains(times / rate), 0
    for (user, path), delay_s in np.ndenumerate(link.draw.delays_s):
        left = times - delay_s * rate
        carrier = np.exp(2j * np.pi * uplink.per_user("carrier_offset")[user] * left)
        signal = (
            on_air(slots, user, left)
            * carrier
            * 10 ** (uplink.per_user("user_power_db")[user] / 20)
        )
        total = total + gains[:, :, user, path] * signal[:, None]
    return total


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    delays=st.lists(st.floats(0, 90).map(lambda x: round(x, 1)), min_size=1, max_size=4),
    speed_kmh=st.sampled_from([0, 3, 500, 5000]),
    offsets=st.sampled_from([0, 0.11, (0.003, -0.02)]),
    prefix=st.sampled_from([0, 4, (7, 4, 4, 0, 32, 4)]),
    fft=st.sampled_from([32, 33]),
    amplifier=st.sampled_from([None, ml.Saleh(3)]),
)
def test_samples_equal_the_brute_force_sum_across_slots(
    small_grid, delays, speed_kmh, offsets, prefix, fft, amplifier
):
    grids = [small_grid(prefix=prefix, fft=fft), small_grid(data_symbols=2, prefix=3, fft=fft)]
    channel = ml.MultipathChannel(
        3, 2, speed_kmh=speed_kmh, delays_s=np.array(delays) / (fft * 30e3)
    )
    uplink = ofdm.Uplink(
        grid=grids,
        channel=channel,
        carrier_offset=offsets,
        user_power_db=[0, -4],
        amplifier=amplifier,
    )
    link = uplink.start(np.inf, 1)
    slots = [link.transmit() for _ in range(3)]
    assert [slot.grid for slot in slots] == [*grids, grids[0]]
    received = np.concatenate([slot.received for slot in slots])
    assert error(received, brute_force(link, slots)) < (2e-5 if speed_kmh else 1e-7)


@pytest.mark.parametrize("times", [(), (40,)])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_impulse_responses_with_each_users_own_delays(small_grid, times, dtype):
    rng, grid = np.random.default_rng(0), small_grid()
    gains = rng.normal(size=(5, 3, 2, 4, 2)) @ [1, 1j]
    if times:
        gains = gains[..., None] * np.exp(0.2j * rng.uniform(-1, 1, (4, 1)) * np.arange(*times))
    channel = ml.ImpulseResponses(gains, rng.uniform(0, 9e-6, (5, 2, 4)))
    link = ofdm.Uplink(grid=grid, channel=channel).start(np.inf, 2, dtype=dtype)
    slots = [link.transmit() for _ in range(2)]
    assert slots[1].received.dtype == slots[1].truth.response.dtype == dtype
    received = np.concatenate([slot.received for slot in slots])
    assert error(received, brute_force(link, slots)) < 5e-5


@pytest.mark.parametrize(
    "channel", [ml.MultipathChannel(4, 2), ml.RayleighChannel(4, 2), ml.RayChannel(4, 2)]
)
@pytest.mark.parametrize("amplifier", [None, ml.Rapp(2)])
def test_bodies_are_exactly_the_response_where_the_prefix_covers_the_channel(
    small_grid, channel, amplifier
):
    grid = small_grid(prefix=3)  # the last path is 2.49 samples late
    parts = {"amplifier": amplifier, "user_power_db": [3, -2], "iq_phase_deg": 5}
    link = ofdm.Uplink(grid=grid, channel=channel, **parts).start(np.inf, 3)
    for slot in (link.transmit(), link.transmit()):
        sent = spectra(grid, slot.truth.amplify(grid.modulate(slot.indices)))[:, grid.used]
        expected = np.einsum("sunk,suk->sun", slot.truth.response, sent)
        assert error(spectra(grid, slot.received)[:, grid.used], expected) < 1e-12


@pytest.mark.parametrize(
    "channel", [ml.MultipathChannel(3, 1, speed_kmh=900), ml.RayChannel(3, 1, speed_kmh=1500)]
)
@pytest.mark.parametrize("parts", [{}, {"carrier_offset": 0.004, "phase_noise_deg": 2}])
def test_the_response_is_the_mean_over_each_window(channel, parts):
    # A lone subcarrier suffers no interference from others, however the channel moves.
    pilots, data = np.zeros((5, 32, 1)), np.zeros((5, 32), bool)
    pilots[0, 21], data[1:, 21] = 1, True
    grid = ofdm.Grid(pilots=pilots, data=data, prefix=4, constellation=ml.qam(4), spacing_hz=30e3)
    link = ofdm.Uplink(grid=grid, channel=channel, **parts).start(np.inf, 4)
    first, slot = link.transmit(), link.transmit()
    expected = slot.truth.response[:, 0, :, 0] * spectra(grid, grid.modulate(slot.indices))[:, 21]
    assert error(spectra(grid, slot.received)[:, 21], expected) < 1e-6
    assert error(first.truth.response, slot.truth.response) > 0.1
