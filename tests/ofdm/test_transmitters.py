"""Amplifiers in time, and their ACLR and EVM."""

import numpy as np
import pytest
from scipy.signal import lfilter

import mimolearn as ml
from mimolearn import ofdm


def first_slot(grid, amplifier, **parts):
    channel = ml.RayleighChannel(2, grid.users)
    slot = (
        ofdm.Uplink(grid=grid, channel=channel, amplifier=amplifier, **parts).start(9, 0).transmit()
    )
    return slot, grid.modulate(slot.indices)


def spectra(grid, samples):
    bodies = samples[grid.body_starts[:, None] + np.arange(grid.fft_size)]
    return np.fft.fftshift(np.fft.fft(bodies, axis=1, norm="ortho"), axes=1)


@pytest.mark.parametrize(("prbs", "spacing"), [(24, 333), (20, 267)])  # NR's 10 MHz, and none
def test_a_cubic_amplifier_has_its_closed_form_aclr_and_evm(prbs, spacing):
    # For Gaussian x of unit power, x + a x |x|^2 has the gain 1 + 2a, and distortion whose
    # spectrum is 2 a^2 times the band convolved with itself twice.
    grid = ofdm.nr_grid(prbs=prbs, users=2, constellation=ml.qam(64))
    a, width = -0.03, 12 * prbs
    band = np.full(width, 1 / width)
    spectrum = np.pad(2 * a**2 * np.convolve(np.convolve(band, band), band), width)
    own = 2 * width - 1 + np.arange(width)
    signal = (1 + 2 * a) ** 2
    aclr = (signal + spectrum[own].sum()) / spectrum[own + spacing].sum()
    quality = ofdm.signal_quality(grid, lambda x: x + a * x * np.abs(x) ** 2, slots=20)
    np.testing.assert_allclose(quality.aclr_db, 10 * np.log10(aclr), atol=0.35)
    np.testing.assert_allclose(
        quality.evm_db, 10 * np.log10(spectrum[own].sum() / signal), atol=0.3
    )


def test_sidelobes_set_no_floor_and_an_image_is_error_but_not_leakage(small_grid):
    grid = small_grid(data_symbols=30)
    linear = ofdm.signal_quality(grid, [None, lambda x: lfilter([1, 0, 0.3j], 1, x)])
    assert linear.aclr_db.min() > 200 and linear.evm_db.max() < -200
    skewed = ofdm.signal_quality(grid, None, iq_amplitude_db=1)
    image = (10**0.05 - 1) / (10**0.05 + 1)  # one edge subcarrier has no mirror
    np.testing.assert_allclose(skewed.evm_db, 20 * np.log10(image * (23 / 24) ** 0.5), atol=0.4)
    assert np.isnan(ofdm.signal_quality(grid, ml.Rapp(), oversampling=2).aclr_db).all()


@pytest.mark.parametrize("oversampling", [1, 3])
def test_the_amplifier_acts_between_samples_and_regrowth_does_not_alias(small_grid, oversampling):
    grid, amplifier = small_grid(), ml.Saleh(2)
    slot, samples = first_slot(grid, amplifier, oversampling=oversampling)
    times = np.arange(32 * oversampling) / oversampling
    waves = np.exp(2j * np.pi * np.outer(times, np.arange(-16, 16)) / 32) / np.sqrt(32)
    expected = waves.conj().T @ amplifier(waves @ spectra(grid, samples))
    found = spectra(grid, slot.truth.amplify(samples))
    scale = np.linalg.norm(found, axis=(0, 1)) / np.linalg.norm(expected, axis=(0, 1))
    np.testing.assert_allclose(found, scale * expected, atol=1e-12)


@pytest.mark.parametrize("backoff_db", [-3, 6, 30])
def test_used_subcarriers_keep_their_power_at_any_back_off(small_grid, backoff_db):
    grid = small_grid(data_symbols=400)
    slot, samples = first_slot(grid, [ml.Saleh(backoff_db), ml.Rapp(backoff_db)])
    sent = spectra(grid, slot.truth.amplify(samples))[grid.data]
    np.testing.assert_allclose(np.mean(np.abs(sent) ** 2, axis=0) * grid.mean_power, 1, rtol=0.03)


def test_ideal_parts_change_nothing(small_grid):
    slot, samples = first_slot(small_grid(), None)
    np.testing.assert_array_equal(slot.truth.amplify(samples), samples)
    with pytest.raises(ml.InputError, match="rows"):
        slot.truth.amplify(samples[1:])


def test_an_amplifier_is_driven_at_its_input_rms_with_the_prefixes(small_grid):
    grid, seen = small_grid(users=1, data_symbols=50), []

    class Probe:
        input_rms, memoryless = 0.2, True

        def __call__(self, x):
            seen.append(x)
            return x

    _, samples = first_slot(grid, Probe())
    np.testing.assert_allclose(seen[-1][::4], 0.2 * samples[:, 0], atol=1e-12)


@pytest.mark.parametrize("delay", [0, 7, 100])  # the prefix is 16 of the amplifier's samples
@pytest.mark.parametrize("taps", [[1], [0.2, -0.3j, 0.1, 1, 0.4], [1, *[0] * 13, 0.5]])
def test_an_amplifiers_bulk_delay_is_taken_out(small_grid, delay, taps):
    grid = small_grid()
    slot, samples = first_slot(grid, lambda x: lfilter([0] * delay + taps, 1, x))
    lags = np.arange(len(taps)) - np.argmax(np.abs(taps))
    response = np.exp(-2j * np.pi * np.outer(np.arange(-16, 16), lags) / 128) @ taps
    expected, found = response[:, None] * spectra(grid, samples), slot.truth.amplify(samples)
    found = spectra(grid, found)
    scale = np.linalg.norm(found, axis=(0, 1)) / np.linalg.norm(expected, axis=(0, 1))
    np.testing.assert_allclose(found, scale * expected, atol=1e-10)


def test_an_output_unlike_its_input_is_not_shifted(small_grid):
    slot, samples = first_slot(small_grid(data_symbols=40), np.conj)
    found = slot.truth.amplify(samples)
    np.testing.assert_allclose(
        found,
        samples.conj() * np.linalg.norm(found, axis=0) / np.linalg.norm(samples, axis=0),
        atol=1e-9,
    )


def test_a_memory_polynomial_acts_on_each_oversampled_sample_at_its_drive(small_grid):
    grid, terms = small_grid(), [[0.1, 0, 0.3j], [1, 0, -0.8], [-0.2j, 0.1, 0]]
    amplifier = ml.MemoryPolynomial(terms, lookahead=1, input_rms=0.25)
    slot, samples = first_slot(grid, amplifier)
    waves = np.exp(2j * np.pi * np.outer(np.arange(128), np.arange(-16, 16)) / 128) / np.sqrt(32)
    x = 0.25 * waves @ spectra(grid, samples)
    y = sum(
        np.roll(x * np.polyval(row[::-1], abs(x)), m - 1, axis=1) for m, row in enumerate(terms)
    )
    expected, found = waves.conj().T @ y, spectra(grid, slot.truth.amplify(samples))
    scale = np.linalg.norm(found, axis=(0, 1)) / np.linalg.norm(expected, axis=(0, 1))
    np.testing.assert_allclose(found, scale * expected, atol=1e-10)


def test_an_amplifier_remembers_the_slot_before(small_grid):
    grid, taps = small_grid(users=1, prefix=0), [1, 0, 0, 0.5]
    parts = {"amplifier": lambda x: lfilter(taps, 1, x), "oversampling": 1}
    link = ofdm.Uplink(grid=grid, channel=ml.RayleighChannel(1, 1), **parts).start(np.inf, 0)
    slots = [link.transmit() for _ in range(3)]
    expected = lfilter(taps, 1, np.concatenate([grid.modulate(s.indices)[:, 0] for s in slots]))
    found = np.concatenate([slot.received[:, 0] for slot in slots])
    np.testing.assert_allclose(found, expected * found[0] / expected[0], atol=1e-12)


def test_a_noisy_amplifier_is_a_pure_function_within_a_slot(small_grid):
    grid, rng = small_grid(), np.random.default_rng()
    uplink = ofdm.Uplink(
        grid=grid,
        channel=ml.RayleighChannel(2, 2),
        amplifier=lambda x: x + 0.1 * rng.normal(size=x.shape),
    )
    link = uplink.start(np.inf, 0)
    first, second = link.transmit(), link.transmit()
    samples = grid.modulate(first.indices)
    np.testing.assert_allclose(link.draw.apply(first.truth.amplify(samples)), first.received)
    assert not np.allclose(first.truth.amplify(samples), second.truth.amplify(samples))
    errors = [10 ** (slot.truth.evm_db / 10) for slot in (first, second)]
    np.testing.assert_allclose(link.evm_db, 10 * np.log10(np.mean(errors, axis=0)))


@pytest.mark.parametrize(
    ("amplifier", "words"),
    [(lambda x: x[1:], "shape"), (lambda x: 0 * x, "no power"), (lambda x: x + np.nan, "NaN")],
)
def test_a_faulty_amplifier_is_named(small_grid, amplifier, words):
    with pytest.raises(ml.InputError, match=f"amplifier.*{words}"):
        first_slot(small_grid(), amplifier)
