import numpy as np
import ofdm_signals as plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import mimolearn as ml
from mimolearn import ofdm
from mimolearn.io.recordings.grids import read_grid

QAM = ml.qam(16)


def arrays(users=2, pattern="overlaid"):
    return plain.layout(np.random.default_rng(0), pattern, users, 6, 32, 24, 4)._asdict()


@given(st.integers(8, 21), st.lists(st.integers(0, 8), min_size=2, max_size=4), st.integers(0, 99))
def test_modulate_is_a_sum_of_tones(size, prefix, seed):
    rng = np.random.default_rng(seed)
    pilots = np.zeros((len(prefix), size, 2), complex)
    pilots[0] = plain.gaussian(rng, size, 2)
    data = ~pilots.any(axis=2) & (np.arange(size) != 3)
    grid = ofdm.Grid(pilots=pilots, data=data, prefix=prefix, constellation=QAM)
    indices = rng.integers(0, 16, (data.sum(), 2))
    pilots[data] = QAM.points[indices]
    expected = np.concatenate(
        [
            np.exp(2j * np.pi * np.outer(np.arange(-n, size), np.arange(size) - size // 2) / size)
            @ x
            for n, x in zip(prefix, pilots, strict=True)
        ]
    )
    samples = grid.modulate(indices)
    assert samples.shape == (grid.length, 2)
    scale = np.linalg.norm(samples) / np.linalg.norm(expected)
    np.testing.assert_allclose(samples, scale * expected, atol=1e-9)


@pytest.mark.parametrize("pattern", ["overlaid", "in turn", "comb", "codes", "scattered"])
def test_samples_have_unit_mean_power(pattern):
    grid = ofdm.Grid(**arrays(4, pattern), constellation=QAM)
    indices = np.random.default_rng(0).integers(0, 16, (100, grid.data_length, 4))
    power = np.mean([np.abs(grid.modulate(each)) ** 2 for each in indices])
    assert power == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "third",
    [
        lambda p: 0 * p[..., 0],
        lambda p: 2j * p[..., 0],
        lambda p: p[..., 0] - p[..., 1],
        lambda p: p[..., 1] * np.exp(2j * np.pi * np.arange(32) / 24),
    ],
    ids=["none", "the same", "a combination", "delayed"],
)
def test_pilots_that_cannot_separate_the_users_are_refused(third):
    given = arrays(3)
    given["pilots"][..., 2] = third(given["pilots"])
    with pytest.raises(ml.InputError, match="cannot separate the users"):
        ofdm.Grid(**given, constellation=QAM)


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("pilots", lambda p: p[0], r"shape \(symbols, subcarriers, users\)"),
        ("pilots", lambda p: p * np.nan, "NaN"),
        ("pilots", lambda p: np.broadcast_to(1, (2**12, 2**12, 2)), "at most"),
        ("data", np.transpose, r"which is \(6, 32\)"),
        ("data", lambda d: d * 2, "true or false"),
        ("data", np.zeros_like, "nothing to detect"),
        ("data", np.ones_like, "symbol 0, subcarrier 4 .* both"),
        ("prefix", lambda p: p[:2], "each of the 6 symbols"),
        ("prefix", lambda p: 0.25, "whole numbers"),
        ("prefix", lambda p: 33, "from 0 to 32"),
    ],
)
def test_a_mistake_is_named(key, change, cause):
    given = arrays()
    with pytest.raises(ml.InputError, match=cause):
        ofdm.Grid(**given | {key: change(given[key])}, constellation=QAM)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_pilots_on_an_absurd_scale_are_refused(scale):
    given = arrays(2)
    with pytest.raises(ml.InputError, match="scale of unit-energy data"):
        ofdm.Grid(**given | {"pilots": scale * given["pilots"]}, constellation=QAM)


def test_a_grid_keeps_its_own_arrays():
    given = arrays()
    grid = ofdm.Grid(**given, constellation=QAM)
    given["pilots"][:] = 0
    assert grid.pilots.any() and not grid.pilots.flags.writeable
    with pytest.raises(ml.InputError, match=r"\(96, 2\) on this grid"):
        grid.modulate(np.zeros((2, 96), int))


def test_grid_files_as_numpy_and_matlab_save_them(tmp_path):
    given = arrays(users=1)
    np.savez(tmp_path / "a.npz", **given, spacing_hz=15e3, transform_precoding=False)
    as_matlab = {"Pilots": given["pilots"][..., 0], "Data": given["data"], "Prefix": 4.0}
    savemat(tmp_path / "b.mat", as_matlab | {"spacing_hz": 15e3})
    savemat(tmp_path / "c.mat", {"grid": given | {"spacing_hz": 15e3}})
    for name in ("a.npz", "b.mat", "c.mat"):
        grid = read_grid(tmp_path / name, QAM)
        np.testing.assert_equal({key: getattr(grid, key) for key in given}, given)
        assert grid.spacing_hz == 15e3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": None}, "lacks data"),
        ({"spacing_hz": [1, 2]}, "grid.npz: spacing_hz must be"),
    ],
)
def test_a_bad_grid_file_is_named(tmp_path, change, cause):
    np.savez(tmp_path / "grid", **{k: v for k, v in (arrays() | change).items() if v is not None})
    with pytest.raises(ml.InputError, match=cause):
        read_grid(tmp_path / "grid.npz", QAM)


@pytest.mark.parametrize("pattern", ["overlaid", "scattered"])
def test_transform_precoding_spreads_each_symbols_points_over_its_data(pattern):
    grid = ofdm.Grid(**arrays(2, pattern), constellation=QAM, transform_precoding=True)
    indices = np.random.default_rng(0).integers(0, 16, (grid.data_length, 2))
    elements, counts = grid.elements(indices), grid.data.sum(axis=1)
    for symbol, points in enumerate(np.split(QAM.points[indices], counts.cumsum()[:-1])):
        n = np.arange(len(points))
        dft = np.exp(-2j * np.pi * np.outer(n, n) / len(n)) / np.sqrt(len(n))
        np.testing.assert_allclose(elements[symbol, grid.data[symbol]], dft @ points, atol=1e-12)
    np.testing.assert_array_equal(elements[~grid.data], grid.pilots[~grid.data])
