"""`detect` on raw IQ, on one file an antenna, and on files with flaws."""

import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import ofdm_signals as plain
import pytest
from scipy.io import savemat

import mimolearn as ml
from mimolearn.cli import main
from mimolearn.io.recordings.captures import readings
from mimolearn.io.recordings.inputs import open_capture

QAM, PILOTS = ml.qam(16), 64
FILES = [f"ant{number}.dat" for number in range(12)]


@pytest.fixture(autouse=True)
def pairs(tmp_path, monkeypatch, noise):
    """Write 12 antennas' ci16 samples, interleaved and apart, with the pilots and the truth."""
    monkeypatch.chdir(tmp_path)
    indices = np.random.default_rng(0).integers(16, size=(600, 2))
    y = QAM.points[indices] @ noise(1, 2, 12) + 0.05 * noise(2, 600, 12)
    pairs = np.round(np.stack([y.real, y.imag], -1) * 12).astype("<i2")
    pairs.tofile("c.dat")
    for antenna, name in enumerate(FILES):
        pairs[:, antenna].tofile(name)
    np.save("p.npy", indices[:PILOTS])
    np.save("t.npy", indices[PILOTS:])
    return pairs


def run(words):
    return main(f"detect {words} --pilots p.npy --modulation 16qam --out o.npy".split())


def assert_detects(words, rows=None):
    assert run(words) == 0
    np.testing.assert_array_equal(np.load("o.npy"), np.load("t.npy")[:rows])


def write_sigmf(name, pairs, datatype, captures=()):
    pairs.tofile(f"{name}.sigmf-data")
    header = {"core:datatype": datatype, "core:num_channels": pairs.shape[1]}
    Path(f"{name}.sigmf-meta").write_text(json.dumps({"global": header, "captures": captures}))


@pytest.mark.parametrize(
    ("names", "dtype", "middle"),
    [
        ("cf32 cf32_le fc32 FC32", "<f4", 0),
        ("cf64 fc64", "<f8", 0),
        ("ci16 sc16 cs16", "<i2", 0),
        ("ci16_be", ">i2", 0),
        ("ci8 sc8", "i1", 0),
        ("ci32", "<i4", 0),
        ("cu8", "u1", 128),
        ("cu16", "<u2", 2048),
        ("cu32_be", ">u4", 2**31),
    ],
)
def test_every_raw_format_gives_the_same_samples(pairs, names, dtype, middle):
    (pairs + np.int64(middle)).astype(dtype).tofile("c.dat")
    for name in names.split():
        (capture,) = readings(open_capture("c.dat", name, 12), 1)
        np.testing.assert_array_equal(capture.read(5, 600), pairs[5:] @ [1, 1j])


def test_a_raw_file_that_ends_within_a_row(pairs, capsys):
    Path("c.dat").write_bytes(pairs.tobytes()[:-5])
    assert_detects("c.dat --format sc16 --antennas 12", -1)
    assert "599 whole rows" in capsys.readouterr().err


def test_raw_files_of_unequal_length_in_the_shells_order(pairs, capsys):
    Path("ant7.dat").write_bytes(pairs[:, 7].tobytes()[:-41])
    assert_detects(f"{' '.join(sorted(FILES))} --format ci16", -11)
    notes = capsys.readouterr().err
    assert "ant7.dat has 589 rows" in notes and "ant1.dat, ant10.dat, ant11.dat, ant2" in notes


def test_python_takes_paths_of_any_format_or_rows(pairs):
    y = pairs @ [1, 1j]
    np.save("0.npy", y[:, 0])
    np.save("1.npy", pairs[:, 1])
    savemat("2.mat", {"y": y[:, 2]})
    np.savez("both.npz", a=y[:, 3:4], b=y[:, 4])
    write_sigmf("5", pairs[:, 5:6], "ci16_le")
    files = ("0.npy", Path("1.npy"), "2.mat", "both.npz:a", "both.npz:b", "5.sigmf-meta")
    options = {"constellation": QAM, "pilots": "p.npy", "receiver": "zf"}
    expected = ml.detect(y[:, :6], **options).symbols
    for capture in (files, list(y[:, :6]), y[:, :6].T.tolist()):
        np.testing.assert_array_equal(ml.detect(capture, antennas=6, **options).symbols, expected)
    found = ml.detect(FILES[:6], format="ci16", **options)
    np.testing.assert_array_equal(found.symbols, expected)
    with pytest.raises(ml.InputError, match="all paths"):
        ml.detect(["0.npy", y[:, 1]], **options)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("c.dat", "give --format"),
        ("ant0.dat ant1.dat", "give --format"),
        ("c.dat --format ci16", "--antennas is needed"),
        ("c.dat --format ri16 --antennas 12", "--format must be cf32"),
        *((f"c.dat --format ci16 --antennas {n}", f"--antennas {n}") for n in (1, 6, 11, 13, 24)),
        *((f"c.dat --format {t} --antennas 12", f"--format {t}") for t in ("cf32", "ci8", "cf64")),
        ("ant0.dat ant1.dat --format ci16 --antennas 12", "there are 2 files"),
        ("ant0.dat ant1.dat ./ant0.dat --format ci16", "given twice"),
        ("ant0.dat ant1.dat copy.dat --format ci16", "given twice"),
        ("ant0.dat empty.dat --format ci16", "empty.dat is empty"),
        ("c.npy --format cf32 --antennas 12", "states its own"),
        ("c.npy --antennas 8", "--antennas is 8"),
        ("c.npy c.npy", "one antenna each"),
    ],
)
def test_mistakes_give_no_symbols(pairs, capsys, words, cause):
    np.save("c.npy", pairs)
    shutil.copy("ant1.dat", "copy.dat")
    Path("empty.dat").touch()
    assert run(words) == 2 and not Path("o.npy").exists()
    assert cause in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("pilots", [np.ones((32, 1)), np.fft.fft(np.eye(4)), QAM.points[:4, None]])
def test_a_wrong_width_is_refused_where_the_pilots_cannot_tell(noise, pilots):
    users = pilots.shape[1]
    indices = np.random.default_rng(1).integers(4, size=(900, users))
    y = np.vstack([pilots, ml.qam(4).points[indices]]) @ noise(4, users, 8)
    (y + 0.03 * noise(5, *y.shape)).tofile("c.dat")
    options = {"format": "cf64", "pilots": pilots + 0j, "constellation": "qpsk", "receiver": "zf"}
    np.testing.assert_array_equal(ml.detect("c.dat", antennas=8, **options).indices, indices)
    for wrong in (1, 4, 7, 16, 24):
        with pytest.raises(ml.InputError, match="looks like 8 interleaved"):
            ml.detect("c.dat", antennas=wrong, **options)


def test_a_small_signal_in_wide_integers(pairs):
    write_sigmf("c", (pairs + np.int64(2**31)).astype("<u4"), "cu32_le")
    assert_detects("c.sigmf-meta")


@pytest.mark.parametrize("bits_shape", [(-1, 1, 4), (-1, 1, 1, 4)])
def test_one_antenna_and_one_user_in_a_mat_file(noise, bits_shape):
    indices = np.load("t.npy")[:, :1]
    y = QAM.points[indices] * (2 + 1j) + 0.02 * noise(3, len(indices), 1)
    arrays = {
        "received": np.stack([y.real, y.imag], -1),
        "pilots": indices[:PILOTS, 0],
        "truth": QAM.bits(indices[PILOTS:]).reshape(bits_shape),
    }
    savemat("run.mat", arrays)
    found = ml.detect("run.mat", pilots="run.mat", truth="run.mat", constellation=QAM)
    np.testing.assert_array_equal(found.indices, indices[PILOTS:])
    assert found.bit_errors.tolist() == [0]


def test_rows_after_a_declared_gap_keep_their_place(pairs, capsys):
    captures = [{"core:sample_start": 0}, {"core:sample_start": 300, "core:global_index": 320}]
    write_sigmf("c", np.delete(pairs, range(300, 320), 0), "ci16_le", captures)
    assert run("c.sigmf-meta") in (0, 1)
    assert "20 at sample 300" in capsys.readouterr().err
    wrong = np.flatnonzero((np.load("o.npy") != np.load("t.npy")).any(axis=1)) + PILOTS
    assert set(wrong) <= set(range(300, 320))


def test_ofdm_from_raw_files():
    rng = np.random.default_rng(0)
    layout = plain.layout(rng, "in turn", 2, 14, fft=64, used=52, prefix=16)
    sent, frame = plain.transmit(rng, layout, 16)
    y = plain.propagate(rng, np.pad(frame, ((90, 30), (0, 0))), plain.multipath(rng, 6, 2, 4))
    y = (y + plain.noise(rng, layout, y.shape, 25)).astype("<c8")
    np.savez("grid", **layout._asdict())
    y.tofile("c.dat")
    for antenna in range(6):
        y[:, antenna].tofile(FILES[antenna])
    command = "detect --grid grid.npz --modulation 16qam --receiver lmmse --format fc32 --out o.npy"
    for words in (FILES[:6], ["c.dat", "--antennas", "6"]):
        assert main([*command.split(), *words]) == 0
        np.testing.assert_array_equal(np.load("o.npy"), QAM.nearest(sent))
    for wrong in ("2", "3", "5"):
        assert main([*command.split(), "c.dat", "--antennas", wrong]) == 2


def test_raw_files_are_not_read_whole():
    for number, name in enumerate(FILES[:2]):
        with open(name, "wb") as file:
            file.truncate(2**26)
            file.seek(2**25)
            file.write(bytes([number + 1]))
    tracemalloc.start()
    try:
        (capture,) = readings(open_capture(FILES[:2], "ci16"), 1)
        assert capture.read(2**23, 2**23 + 1000)[0].tolist() == [1, 2]
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()
