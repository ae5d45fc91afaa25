import struct
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from mimolearn.errors import InputError
from mimolearn.io.recordings.arrays import open_array, read_arrays

from .matlab_files import mat7, mat73

GRID = {
    "Pilots": np.arange(6).reshape(1, 6, 1) * (1 + 2j),
    "DATA": np.arange(6).reshape(1, 6) > 2,
    "prefix": np.array([[16.0]]),
}
NAMES = ("pilots", "data", "prefix", "spacing_hz")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def npz(variables):
    np.savez_compressed("s.npz", **variables)
    return "s.npz"


@pytest.mark.parametrize(
    ("save", "variables"),
    [
        *((save, {**GRID, "note": "text"}) for save in (npz, mat7, mat73)),
        *((save, {"grid": GRID, "data": np.ones(3)}) for save in (mat7, mat73)),
        *((save, {**GRID, "old": {"prefix": np.ones(1)}}) for save in (mat7, mat73)),
    ],
)
def test_named_arrays_keep_every_axis(save, variables):
    found = read_arrays(save(variables), NAMES, max_bytes=10_000)
    assert set(found) == {"pilots", "data", "prefix"}
    for name, expected in GRID.items():
        assert found[name.lower()].shape == expected.shape
        assert_array_equal(found[name.lower()], expected)


@pytest.mark.parametrize(
    ("save", "variables", "cause"),
    [
        *((save, {"data": np.zeros(2000)}, "limit of 10,000") for save in (npz, mat7, mat73)),
        *((save, {"prefix": "long"}, "prefix must be a full") for save in (npz, mat7, mat73)),
        (mat7, {"data": sparse.eye(3).tocsc()}, "data must be a full"),
        (npz, {"data": np.array([{}])}, "cannot be read as .npz"),
        (npz, {**GRID, "data": 1}, "both DATA and data"),
        (mat73, {"a": GRID, "b": GRID}, "a.prefix and b.DATA"),
    ],
)
def test_what_is_unclear_or_too_large_is_refused(save, variables, cause):
    with pytest.raises(InputError, match=cause):
        read_arrays(save(variables), NAMES, max_bytes=10_000)


@pytest.mark.parametrize("save", [npz, mat73])
def test_other_arrays_do_not_count_towards_the_limit(save):
    assert len(read_arrays(save({**GRID, "y": np.zeros(2000)}), NAMES, max_bytes=10_000)) == 3


def test_a_v73_capture_stays_in_its_file():
    samples = np.arange(400_000.0).reshape(-1, 4) % 1000
    path = mat73({"run": {"y": samples}, "log": np.array([samples, None], object)[:1]})
    open_array(path, "received")  # imports SciPy, whose memory is not the file's
    tracemalloc.start()
    block = open_array(path, "received").read(0, 700, 800)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(block, samples[700:800])
    assert peak < samples.nbytes / 10


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("offset", "byte"),
    [(48, 8), (48, 200), (17, 8), (35, 127)],
    ids=["an unused type", "an unknown type", "a missing imaginary part", "a vast shape"],
)
def test_damage_that_would_crash_scipy_is_refused(compressed, offset, byte):
    savemat("s.mat", {"data": np.ones((3, 2)), "more": np.ones(2)})
    content = bytearray(Path("s.mat").read_bytes())
    content[128 + offset] = byte
    if compressed:
        packed = zlib.compress(content[128:232])
        content[128:232] = struct.pack("=II", 15, len(packed)) + packed
    Path("s.mat").write_bytes(content)
    with pytest.raises(InputError, match=r"s\.mat cannot be read .* damaged"):
        read_arrays("s.mat", NAMES, max_bytes=10**6)
