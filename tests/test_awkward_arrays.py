"""Every function of a signal takes arrays as other libraries hand them over."""

import numpy as np
import pytest

import mimolearn as ml
from mimolearn.channels import FixedDraw

QAM = ml.qam(16)
_rng = np.random.default_rng(0)
SIGNAL = _rng.normal(size=(40, 6, 2)) @ [1, 1j]
PILOTS = QAM.points[_rng.integers(0, 16, (40, 2))]
FUNCTIONS = {
    "saleh": ml.Saleh(3),
    "rapp": ml.Rapp(3),
    "polynomial": ml.Polynomial([1, 0, -0.1j]),
    "memory polynomial": ml.MemoryPolynomial([[0.1, 0], [1, -0.1j]], lookahead=1),
    "adc": ml.ADC(4, 2.0, 0.1j),
    "bias only": ml.ADC(None, bias=0.1j),
    "nearest": QAM.nearest,
    "llr": lambda z: QAM.llr(z, 0.1),
    "fixed channel": FixedDraw(SIGNAL).apply,
    "moving channel": ml.RayChannel(8, 6, 100).draw(0).apply,
    "linear receiver": ml.NaturalELM(QAM).fit(SIGNAL, PILOTS).llr,
    "hardware-aware receiver": ml.HardwareAwareReceiver(QAM).fit(SIGNAL, PILOTS).llr,
    "tracking receiver": ml.TrackingReceiver(QAM).fit(SIGNAL, PILOTS).llr,
    "sigmoid receiver": ml.SigmoidELM(QAM, 16, rng=0).fit(SIGNAL, PILOTS).equalize,
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@each_function
def test_layout_changes_nothing(function, tmp_path):
    np.save(tmp_path / "signal.npy", SIGNAL)
    unaligned = np.frombuffer(b"x" + SIGNAL.tobytes(), complex, offset=1).reshape(SIGNAL.shape)
    forms = [
        np.load(tmp_path / "signal.npy", mmap_mode="r"),
        SIGNAL[::-1, ::-1].copy()[::-1, ::-1],
        np.asfortranarray(SIGNAL),
        SIGNAL.astype(">c16"),
        unaligned,
        SIGNAL.tolist(),
    ]
    expected = function(SIGNAL.copy())
    for form in forms:
        np.testing.assert_allclose(function(form), expected, rtol=1e-12)
        np.testing.assert_array_equal(form, SIGNAL)


@each_function
def test_empty_and_single_precision(function):
    double = function(SIGNAL)
    assert function(SIGNAL[:0]).shape == (0, *double.shape[1:])
    single = function(SIGNAL.astype(">c8"))
    assert single.dtype.kind == "i" or single.itemsize == double.itemsize // 2
    np.testing.assert_allclose(single, double, rtol=1e-4, atol=1e-4)


@each_function
@pytest.mark.parametrize("bad", [np.nan, np.inf, complex(0, -np.inf)])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_nan_and_infinity_are_refused(each_build, function, bad, dtype):
    for place in [(0, 0), (39, 5)]:
        signal = SIGNAL.astype(dtype)
        signal[place] = bad
        with pytest.raises(ValueError, match=r"^(x|y|z|received) holds NaN or infinity"):
            function(signal)
