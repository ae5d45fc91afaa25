import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimolearn import InputError
from mimolearn.io.recordings.captures import readings
from mimolearn.io.recordings.inputs import open_capture

PAIRS = np.random.default_rng(0).integers(-100, 100, (50, 8, 2), dtype=np.int16)
IQ = PAIRS @ [1, 1j]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def core(**fields):
    return {f"core:{key}": value for key, value in fields.items()}


def record(name, pairs=PAIRS, datatype="ci16_le", segments=(), annotations=(), **fields):
    Path(name).parent.mkdir(exist_ok=True)
    pairs.tofile(f"{name}.sigmf-data")
    header = core(datatype=datatype, num_channels=pairs.shape[1], version="1.2.0", **fields)
    captures = segments or [core(sample_start=0)]
    meta = {"global": header, "captures": captures, "annotations": annotations}
    Path(f"{name}.sigmf-meta").write_text(json.dumps(meta))


def segments(*starts_and_indices):
    return [core(sample_start=start, global_index=index) for start, index in starts_and_indices]


def collect(streams):
    Path("all.sigmf-collection").write_text(json.dumps({"collection": core(streams=streams)}))


def pack():
    files = sorted(Path().rglob("*.sigmf-*"))
    with tarfile.open("all.sigmf", "w") as archive:
        for file in files:
            archive.add(file, f"./top/{file}")
    return "all.sigmf"


def assert_reads(source, expected=IQ):
    """Check all the samples, in blocks that cross any gap, and return the notes."""
    stored = open_capture(source)
    capture = readings(stored, 1)[0]
    blocks = [capture.read(at, min(at + 7, capture.rows)) for at in range(0, capture.rows, 7)]
    np.testing.assert_array_equal(np.vstack(blocks), expected)
    return "\n".join(stored.notes)


@pytest.mark.parametrize(
    ("datatype", "values"),
    [("ci16_le", PAIRS), ("cf64_be", PAIRS.astype(">f8")), ("cu8", (PAIRS + 128).astype("u1"))],
)
def test_a_recording_by_any_of_its_names(datatype, values):
    sigmf = pytest.importorskip("sigmf")
    record("c.2.4", values, datatype)
    sigmf.sigmffile.fromfile("c.2.4.sigmf-meta").archive("packed.sigmf")
    for name in ("c.2.4", "c.2.4.sigmf-meta", "c.2.4.sigmf-data", "packed.sigmf"):
        assert not assert_reads(name)
    Path("c.2.4.sigmf-data").unlink()
    with pytest.raises(InputError, match=r"needs c\.2\.4\.sigmf-data"):
        open_capture("c.2.4.sigmf-meta")


def test_a_collection_from_the_sigmf_package():
    sigmf = pytest.importorskip("sigmf")
    order = [3, 0, 7, 1]
    for antenna in order:
        record(f"a{antenna}", PAIRS[:, [antenna]])
    sigmf.SigMFCollection([f"a{antenna}.sigmf-meta" for antenna in order]).tofile("all")
    assert_reads("all.sigmf-collection", IQ[:, order])


def test_measured_real_samples_are_refused(measured):
    with pytest.raises(InputError, match="real samples"):
        open_capture(measured("sigmf-logo/sigmf_logo.sigmf-meta"))


@pytest.mark.parametrize("place", ["{0}", "{0}/{0}"])
def test_a_collection_is_read_as_antennas(place):
    record(place.format("z"), PAIRS[:, :2])
    record(place.format("y"), (PAIRS[:, 2:3] + 128).astype("u1"), "cu8")
    record(place.format("x"), PAIRS[:40, 3:].astype("f4"), "cf32_le")
    collect([{"name": "z", "hash": ""}, ["y", ""], {"name": "x.sigmf-meta"}])
    for name in ("all.sigmf-collection", pack()):
        assert "x has 40 rows" in assert_reads(name, IQ[:40])
        assert_reads(f"{name}:y", IQ[:, 2:3])
    assert Path(place.format("y") + ".sigmf-data") in open_capture("all.sigmf-collection").files


@pytest.mark.parametrize(
    ("names", "cause"),
    [("ac", r"c\.sigmf-meta is missing"), ("aa", "twice"), ("ab", "sample_rate"), ("", "lists no")],
)
def test_collections_that_are_not_one_capture(names, cause):
    record("a", sample_rate=1e6)
    record("b", sample_rate=2e6)
    collect([{"name": name} for name in names])
    with pytest.raises(InputError, match=cause):
        open_capture("all.sigmf-collection")


def test_an_archive_of_two_recordings_needs_a_name():
    record("first/first", annotations=[{"core:sample_start": "breaks the schema"}])
    record("second/second", PAIRS[:, :3].astype("f4"), "cf32_le")
    with pytest.raises(InputError, match=r"holds first, second.*:NAME"):
        open_capture(pack())
    assert_reads("all.sigmf:first")
    assert_reads("all.sigmf:second", IQ[:, :3])


def test_a_header_a_trailer_and_a_last_row_that_is_cut():
    record("c", segments=[core(sample_start=0, header_bytes=5)], trailing_bytes=40, dataset="c.dat")
    Path("c.dat").write_bytes(b"head:" + PAIRS.tobytes()[:-3] + bytes(40))
    assert "49 whole rows" in assert_reads("c", IQ[:49])
    Path("c.dat").replace("c.sigmf-data")
    assert "49 whole rows" in assert_reads(pack(), IQ[:49])


def test_gaps_keep_every_sample_in_its_place():
    @given(
        kept=st.lists(st.integers(0, 49), min_size=1, unique=True).map(sorted),
        first_index=st.sampled_from([0, 2**60]),
        offset=st.sampled_from([0, 1000]),
    )
    def check(kept, first_index, offset):
        starts = segments(*((offset + n, first_index + row) for n, row in enumerate(kept)))
        record("c", (PAIRS[kept] + np.int64(2**31)).astype("u4"), "cu32_le", starts, offset=offset)
        expected = (IQ * np.isin(np.arange(50), kept)[:, None])[kept[0] : kept[-1] + 1]
        assert ("gap" in assert_reads("c", expected)) == (len(expected) > len(kept))

    check()


def test_a_gap_in_one_antenna_blanks_the_row():
    record("a", PAIRS[:, :1])
    record("b", np.delete(PAIRS[:, 1:2], range(10, 25), 0), segments=segments((0, 0), (10, 25)))
    expected = IQ[:, :2].copy()
    expected[10:25] = 0
    assert "15 at sample 10" in assert_reads(["a", "b"], expected)


def test_gaps_that_cannot_be_filled():
    record("c", segments=segments((0, 900), (10, 0), (50, 10**15)))
    assert "goes back at sample 10" in assert_reads("c")
    record("c", segments=segments((0, 0), (10, 10**15)))
    with pytest.raises(InputError, match="too long to fill"):
        open_capture("c")


@pytest.mark.parametrize("value", [-1, 2.5, "8", None, [1]])
@pytest.mark.parametrize("key", ["datatype", "num_channels", "trailing_bytes"])
def test_a_bad_field_is_named(key, value):
    record("c")
    meta = {"global": core(datatype="ci16_le") | core(**{key: value})}
    Path("c.sigmf-meta").write_text(json.dumps(meta))
    with pytest.raises(InputError, match=f"core:{key}"):
        open_capture("c")
