import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mimolearn as ml
from mimolearn.scenarios import load_scenario

TAPS = [[0.05j, 0, 0.01], [1, 0.02, -0.1 + 0.03j], [-0.1, 0.02j, 0]]


def plain(x, taps, lookahead, limit=np.inf):
    """A filter for each power."""
    u = np.minimum(np.abs(x), limit) * np.exp(1j * np.angle(x))
    total = sum(np.convolve(u * np.abs(u) ** k, h) for k, h in enumerate(np.transpose(taps)))
    return total[lookahead : lookahead + len(x)]


def nmse_db(estimate, truth):
    return 10 * np.log10(np.sum(np.abs(estimate - truth) ** 2) / np.sum(np.abs(truth) ** 2))


def in_band(white, share):
    return np.fft.ifft(np.fft.fft(white) * (np.abs(np.fft.fftfreq(len(white))) < share / 2))


@settings(max_examples=25)
@given(st.sampled_from([1, 3, 2048, 4100]), st.integers(1, 6), st.integers(1, 5), st.data())
def test_each_column_passes_a_filter_for_each_power(noise, length, taps, order, data):
    x, coefficients = noise(0, length, 2), noise(1, taps, order)
    lookahead = data.draw(st.integers(0, taps - 1))
    amplifier = ml.MemoryPolynomial(coefficients, 3, lookahead=lookahead, max_amplitude=1.2)
    expected = [plain(each * 10 ** (-3 / 20), coefficients, lookahead, 1.2) for each in x.T]
    np.testing.assert_allclose(amplifier(x).T, expected, atol=1e-12)
    margin = amplifier.memory_samples
    inner = slice(1 + margin, max(length - 1 - margin, 0))
    cut = np.pad(amplifier(x[1:-1]), ((1, 1), (0, 0)))
    np.testing.assert_allclose(cut[inner], amplifier(x)[inner], atol=1e-12)


@pytest.mark.parametrize(("unit", "late"), [(1, 0), (1e-4, 2), (3e4, -1)])
def test_fit_recovers_the_model_and_its_delay_in_any_units(noise, unit, late):
    x, other = 0.5 * noise(0, 3000), 0.3 * noise(1, 200)
    taps = np.pad(TAPS, ((2 + late, 0), (0, 0)))
    fitted = ml.MemoryPolynomial.fit(unit * x, plain(x, taps, 3), taps=7)
    assert nmse_db(fitted(unit * other), plain(other, taps, 3)) < -100 and fitted.delay == late
    assert fitted.input_rms == pytest.approx(0.5 * unit, rel=0.03)


def test_fit_stays_near_the_memoryless_model_outside_the_measured_band(noise):
    x, white = in_band(noise(0, 6000), 0.2), 0.4 * noise(1, 2000)
    fitted = ml.MemoryPolynomial.fit(x, ml.Rapp()(x) + 0.01 * noise(2, 6000))
    assert nmse_db(fitted(white), ml.Rapp()(white)) < -25
    assert np.abs(fitted(1e100 * white)).max() < 1.2


@pytest.mark.parametrize(("name", "part"), [("DPA", "train"), ("APA", "val")])
def test_measured_amplifiers(measured, noise, name, part):
    paths = [
        measured(f"opendpd/{name}_200MHz/{each}_{end}.csv")
        for each in (part, "test")
        for end in ("input", "output")
    ]
    x, y, x_test, y_test = (np.loadtxt(each, delimiter=",", skiprows=1) @ [1, 1j] for each in paths)
    fitted, memoryless = ml.MemoryPolynomial.fit(x, y), ml.Polynomial.fit(x, y)
    peak = np.abs(fitted(10 * x_test)).max() / np.abs(y).max()
    assert nmse_db(fitted(x_test), y_test) < -33 and peak < 1.3 and fitted.delay == 0
    for share in (0.02, 0.5, 1):
        other = fitted.input_rms * in_band(noise(0, 4000), share) / np.sqrt(share)
        assert nmse_db(fitted(other), memoryless(other)) < -17


def test_an_uplink_drives_it_as_the_measurement_did(small_link, noise):
    def received(amplifier, *lengths):
        link = small_link(amplifier=amplifier, front_end=None)
        return np.concatenate([link.transmit(length).received for length in lengths])

    x = noise(0, 2000)
    fitted = ml.MemoryPolynomial.fit(0.01 * x / x.std(), plain(x / x.std(), TAPS, 1), taps=5)
    expected = received(lambda x: plain(x, TAPS, 1), 5000)
    np.testing.assert_allclose(received(fitted, 7, 4090, 903), expected, atol=1e-3)


def test_scenarios_take_coefficients_or_a_measured_file(tmp_path, noise):
    def scenario(keys, sweep=""):
        (tmp_path / "s.toml").write_text(
            f'amplifier = {{ type = "memory-polynomial", {keys} }}\n'
            f'receivers = {{ type = "mmse" }}\nsweep = {{ snr_db = 9{sweep} }}'
        )
        return load_scenario(tmp_path / "s.toml")

    written = scenario("coefficients = [[0, [0, 0.1]], [1, -0.2]], lookahead = 1").uplinks[0]
    assert written.amplifier == ml.MemoryPolynomial([[0, 0.1j], [1, -0.2]], lookahead=1)
    x = noise(0, 500)
    for name, y in (("a", plain(x, TAPS, 1)), ("b", plain(x, TAPS, 1)), ("c", ml.Rapp()(x))):
        np.savez(tmp_path / name, x=x, y=y)
    a, b, c = (scenario(f'file = "{name}.npz", taps = 3', ", backoff_db = 2") for name in "abc")
    assert c.uplinks[0].amplifier == ml.MemoryPolynomial.fit(x, y, taps=3, backoff_db=2)
    assert a.id == b.id != c.id
    np.savez(tmp_path / "half", x=x)
    for keys, cause in [
        ('file = "half.npz"', "its output as y"),
        ('file = "a.npz", tap = 3', "did you mean 'taps'"),
        ('file = "a.npz", taps = 100', "a.npz: x has 500 samples"),
        ("coefficients = [[1], [1, 2]]", "rectangular"),
    ]:
        with pytest.raises(ml.InputError, match=cause):
            scenario(keys)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: ml.MemoryPolynomial([1, 0.1]), r"shape \(taps, order\)"),
        (lambda x: ml.MemoryPolynomial(TAPS, lookahead=3), "lookahead must be .* 0 to 2"),
        (lambda x: ml.MemoryPolynomial(TAPS, input_rms=0), "input_rms must be positive"),
        (lambda x: ml.MemoryPolynomial.fit(x, x[1:]), "same length"),
        (lambda x: ml.MemoryPolynomial.fit(x[:99], x[:99]), "more samples, or fewer taps"),
        (lambda x: ml.MemoryPolynomial.fit(x, 0 * x), "y holds no signal"),
        (lambda x: ml.MemoryPolynomial.fit(x / abs(x), x), "too few distinct amplitudes"),
    ],
)
def test_a_mistake_is_named(noise, make, cause):
    with pytest.raises(ml.InputError, match=cause):
        make(noise(0, 500))
