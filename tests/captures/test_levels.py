import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import mimolearn as ml
from mimolearn.captures.levels import converter


@settings(max_examples=20, deadline=None, derandomize=True)
@given(bits=st.integers(1, 12), codes=st.booleans(), seed=st.integers(0, 99))
def test_the_converter_is_recovered_from_its_levels(bits, codes, seed):
    y = np.random.default_rng(seed).normal(size=(2000, 3, 2)) @ [1, 1j] * [1, 5, 0.01]
    adc = ml.FrontEnd(bits).for_signal(y)
    levels = adc(y) / adc.step if codes else adc(y)
    samples = np.round(levels - 0.5 - 0.5j) if codes else levels
    found, shift = converter(samples, bits, None)
    np.testing.assert_allclose(samples + shift, levels)
    np.testing.assert_allclose(found.step, 1 if codes else adc.step)
