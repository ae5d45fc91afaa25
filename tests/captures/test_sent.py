import numpy as np

import mimolearn as ml
from mimolearn.captures.sent import Truth, read_pilots
from mimolearn.io.recordings.arrays import open_array


def test_pilots_and_truth_in_any_form(tmp_path):
    qam, indices = ml.qam(16), np.random.default_rng(1).integers(16, size=(40, 3))
    for form in (indices, indices.T * 1.0, qam.points[indices].T, qam.bits(indices)):
        np.save(tmp_path / "a.npy", form)
        stored = open_array(tmp_path / "a.npy", "")
        np.testing.assert_array_equal(Truth(stored, qam, 40, 3).read(5, 40), indices[5:])
        if form.ndim == 2:
            np.testing.assert_array_equal(read_pilots(stored, qam), qam.points[indices])
