import json

import numpy as np
import pytest
from scipy.io import savemat

from mimolearn.io.recordings.arrays import open_array
from mimolearn.io.recordings.captures import open_input, readings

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


@pytest.mark.parametrize(
    ("datatype", "values"),
    [("ci16_le", PAIRS), ("cf64_be", PAIRS.astype(">f8")), ("cu8", (PAIRS + 128).astype("u1"))],
)
def test_sigmf(tmp_path, datatype, values):
    sigmf = pytest.importorskip("sigmf")
    values.tofile(tmp_path / "c.sigmf-data")
    header = {"core:datatype": datatype, "core:num_channels": 5, "core:version": "1.2.0"}
    meta = {"global": header, "captures": [{"core:sample_start": 0}], "annotations": []}
    (tmp_path / "c.sigmf-meta").write_text(json.dumps(meta))
    sigmf.fromfile(tmp_path / "c.sigmf-meta").archive(tmp_path / "packed.sigmf")
    for name in ("c", "c.sigmf-meta", "c.sigmf-data", "packed.sigmf"):
        assert_reads(tmp_path / name)
    (tmp_path / "c.sigmf-data").unlink()
    with pytest.raises(ValueError, match=r"c\.sigmf-data"):
        open_array(tmp_path / "c.sigmf-meta", "received")


def test_real_sigmf_is_refused(measured):
    pytest.importorskip("sigmf")
    with pytest.raises(ValueError, match="real samples"):
        open_array(measured("sigmf-logo/sigmf_logo.sigmf-meta"), "received")


@pytest.mark.parametrize("content", [b"", b"1,2\n3,4\n" * 40])
@pytest.mark.parametrize("name", ["c.npy", "c.npz", "c.mat", "c.sigmf", "c.sigmf-meta", "c.csv"])
def test_damaged_files_are_named(tmp_path, name, content):
    if "sigmf" in name:
        pytest.importorskip("sigmf")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        open_array(tmp_path / name, "received")
