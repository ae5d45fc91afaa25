import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import mimolearn as ml
from mimolearn.modulation import constellation_of, named_constellation

ORDERS = [2, 4, 8, 16, 64, 256]


def test_labels_follow_ts_38_211():
    s = 1 - 2 * ml.qam(256).bits(np.arange(256)).astype(int).T
    real = s[0] * (8 - s[2] * (4 - s[4] * (2 - s[6])))
    imag = s[1] * (8 - s[3] * (4 - s[5] * (2 - s[7])))
    np.testing.assert_allclose(ml.qam(256).points, (real + 1j * imag) / np.sqrt(170))
    sent = ml.qam(16).modulate([0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 1, 1])
    np.testing.assert_allclose(sent * np.sqrt(10), [1 + 1j, 3 + 3j, -3 + 3j])


def test_psk_has_gray_labels_round_the_circle():
    np.testing.assert_array_equal(ml.psk(2).modulate([0, 1]), [1, -1])
    circle = np.exp(2j * np.pi * np.arange(8) / 8)
    assert ml.psk(8).nearest(circle).tolist() == [0, 1, 3, 2, 6, 7, 5, 4]
    assert (ml.psk(8).nearest(-1j), ml.psk(8).llr(1, 0).shape) == (5, (3,))
    assert ml.psk(4) is ml.qam(4) and pickle.loads(pickle.dumps(ml.psk(8))) is ml.psk(8)


@given(st.sampled_from(ORDERS), st.integers(0, 2**32))
def test_bits_survive_the_round_trip(order, seed):
    qam = pickle.loads(pickle.dumps(constellation_of(order)))
    bits = np.random.default_rng(seed).integers(0, 2, (5, 3 * qam.bits_per_symbol))
    assert np.mean(np.abs(qam.points) ** 2) == pytest.approx(1)
    np.testing.assert_array_equal(qam.bits(qam.nearest(qam.modulate(bits))).reshape(5, -1), bits)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_decisions_and_llrs_match_a_search_over_all_points(each_build, noise, order, dtype):
    qam, z, variance = (
        constellation_of(order),
        noise(1, 67, 3).astype(dtype),
        np.array([0.003, 0.1, 5]),
    )
    distance = np.abs(z[..., None] - qam.points) ** 2
    np.testing.assert_array_equal(qam.nearest(z), distance.argmin(axis=-1))
    metric = -distance / variance[:, None]
    expected = [
        logsumexp(metric[..., bit == 1], axis=-1) - logsumexp(metric[..., bit == 0], axis=-1)
        for bit in qam.bits(np.arange(order)).T
    ]
    llr = qam.llr(z, variance)
    assert llr.dtype == z.real.dtype
    tolerance = 1e-6 if dtype is np.complex64 else 1e-11
    np.testing.assert_allclose(llr, np.stack(expected, axis=-1), rtol=tolerance, atol=1e-11)


def test_llr_sign_and_high_snr(each_build):
    qam, z = ml.qam(16), (1 + 1j) / np.sqrt(10)
    np.testing.assert_allclose(qam.llr(z, 0.1), [-4.0181438] * 4, rtol=1e-7)
    np.testing.assert_allclose(qam.llr(z, 1e-6), [-400000] * 4)
    for noiseless in (qam.llr(z, 0), qam.llr(np.complex64(z), 0)):
        assert np.all(np.isfinite(noiseless) & (noiseless < -1e6))
    assert qam.nearest(1e300 - 1e300j) == qam.nearest(1 - 1j)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ml.qam(8), r"order .* use psk\(8\)"),
        (lambda: ml.psk(16), "order must be 2, 4 or 8"),
        (lambda: ml.qam(16).modulate([0, 1, 1]), "multiple of 4"),
        (lambda: ml.qam(4).modulate([0, 2]), "0 or 1"),
        (lambda: ml.qam(4).nearest([np.nan]), "z holds NaN"),
        (lambda: ml.qam(4).llr([1, 2], -1), "noise_var"),
        (lambda: ml.qam(4).llr([1, 2], [1, 2, 3]), "noise_var"),
        (lambda: ml.qam(4).bits([4]), "indices"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_modulation_is_found_under_any_usual_name():
    names = ["QPSK", "4-qam", "16 QAM", "qam64", "256", "BPSK", "8-psk", "psk4"]
    assert [named_constellation(name).order for name in names] == [4, 4, 16, 64, 256, 2, 8, 4]
    with pytest.raises(ml.InputError, match="unknown modulation '16qma'; did you mean '16qam'"):
        named_constellation("16qma")
