import numpy as np
import pytest
from scipy.io import savemat

from mimolearn.io.recordings.arrays import open_array
from mimolearn.io.recordings.captures import readings
from mimolearn.io.recordings.inputs import open_input

PAIRS = np.random.default_rng(0).integers(-100, 100, (50, 5, 2), dtype=np.int16)
IQ = PAIRS @ [1, 1j]


def assert_reads(source, expected=IQ):
    capture = readings(open_input(source, "capture", "received"), 10)[0]
    assert (capture.rows, capture.antennas) == expected.shape
    np.testing.assert_array_equal(capture.read(7, 31), expected[7:31])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "array",
    [
        *(IQ, IQ.T, IQ.astype(">c8"), PAIRS, PAIRS.T, PAIRS.swapaxes(0, 1), PAIRS.astype("f4")),
        *((PAIRS + 128).astype("u1"), (PAIRS + 2048).astype("u2")),
        PAIRS.view([("re", "i2"), ("im", "i2")])[..., 0],
    ],
)
def test_every_layout_gives_the_same_samples(tmp_path, array, order):
    np.save(tmp_path / "c.npy", np.asarray(array, order=order))
    assert_reads(tmp_path / "c.npy")
    assert_reads(np.asarray(array, order=order))


def test_arrays_are_picked_by_name(tmp_path):
    np.savez_compressed(tmp_path / "c.npz", Received=IQ, other=2 * IQ)
    assert_reads(tmp_path / "c.npz")
    assert_reads(tmp_path / "c.npz:other", 2 * IQ)
    with pytest.raises(ValueError, match="holds Received, other"):
        open_array(tmp_path / "c.npz", "pilots")
    savemat(tmp_path / "c.mat", {"run": {"y": IQ.T, "rate": 1e6}, "note": "text"})
    assert_reads(tmp_path / "c.mat")


def test_matlab_v73(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "c.mat", "w", userblock_size=512) as file:
        file["run/y"] = PAIRS.view([("real", "i2"), ("imag", "i2")])[..., 0].T
    with open(tmp_path / "c.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_reads(tmp_path / "c.mat:run.y")


def test_a_small_signal_in_the_widest_integers():
    assert_reads(PAIRS.astype("u8") + np.uint64(2**63))


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
@pytest.mark.parametrize(
    ("array", "expected"),
    [
        *((each, IQ[:, :1]) for each in (PAIRS[:, :1], PAIRS[None, :, 0], IQ[None, None, :, 0])),
        *((each, IQ) for each in (IQ[:, None], IQ.T[None], PAIRS[:, None], PAIRS.T[:, :, None])),
    ],
)
def test_axes_of_length_one(tmp_path, suffix, array, expected):
    savemat(tmp_path / "c.mat", {"y": array})
    np.savez(tmp_path / "c.npz", y=array)
    assert_reads(tmp_path / f"c{suffix}", expected)


@pytest.mark.parametrize("content", [b"", b"1,2\n3,4\n" * 40])
@pytest.mark.parametrize(
    "name", ["c.npy", "c.npz", "c.mat", "c.sigmf", "c.sigmf-meta", "c.sigmf-collection", "c.csv"]
)
def test_damaged_files_are_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        open_array(tmp_path / name, "received")
