"""SigMF recordings and collections, loose or in an archive.

The sigmf package is no help here: it rounds samples to single precision, refuses a file that was
cut short, and pairs one recording's data with another's metadata in an archive of several.
"""

import json
import tarfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path, PurePath
from typing import Any

from ..._checks import whole_number
from ...errors import InputError
from ..damage import check_limit, reading
from .captures import MOST_ANTENNAS, Capture
from .joining import side_by_side, with_gaps
from .raw import Extent, open_raw, sample_type
from .stored import StoredArray, chosen

_ARCHIVE, _META, _DATA, _COLLECTION = ".sigmf", ".sigmf-meta", ".sigmf-data", ".sigmf-collection"
SUFFIXES = (_ARCHIVE, _META, _DATA, _COLLECTION)

_MOST_JSON_BYTES = 2**28
# Gaps are filled up to the larger of these, so that the work stays in proportion to the file.
_MOST_FILLED_ROWS = 2**20
_MOST_FILLED_RATIO = 4

Find = Callable[[PurePath], Extent | None]


def open_sigmf(path: Path, name: str | None, usual_name: str) -> StoredArray:
    """A recording, or a collection's recordings side by side. `name` picks one of several."""
    with reading(path, "SigMF"):
        suffix = path.suffix.lower()
        if suffix in (_META, _DATA):
            meta = path if suffix == _META else path.with_suffix(_META)
            chosen(path, [path.stem], name, usual_name)
            return _recording(str(path), meta, _on_disk)
        find: Find
        if suffix == _COLLECTION:
            find, metas = _on_disk, _streams(path, path, _on_disk)
        else:
            members = _members(path)
            find = members.get
            collections = [each for each in members if each.suffix == _COLLECTION]
            if len(collections) == 1 and name is None:
                metas = _streams(path, collections[0], find)
            else:
                metas = _by_name([each for each in members if each.suffix == _META])
                name = chosen(path, metas, name, usual_name)
        if name is not None:
            name = chosen(path, metas, name, usual_name)
            label = f"{path}:{name}" if len(metas) > 1 else str(path)
            stored = _recording(label, metas[name], find)
        else:
            parts = [_recording(f"{path}:{key}", meta, find) for key, meta in metas.items()]
            stored = side_by_side(str(path), [Capture(part, 0) for part in parts])
        return stored._replace(files=(path, *stored.files))


def _on_disk(name: PurePath) -> Extent | None:
    path = Path(name)
    return Extent(path, 0, path.stat().st_size) if path.is_file() else None


def _members(path: Path) -> dict[PurePath, Extent]:
    """An archive is an uncompressed tar file, so its members are read where they lie."""
    with tarfile.open(path, "r:") as archive:
        files = [member for member in archive if member.isfile()]
    if any(member.issparse() for member in files):
        raise InputError(f"{path} holds sparse files; unpack it first")
    return {
        PurePath(member.name): Extent(path, member.offset_data, member.size)
        for member in files
        if not PurePath(member.name).name.startswith("._")  # macOS adds these
    }


def _by_name(metas: list[PurePath]) -> dict[str, PurePath]:
    named = {meta.stem: meta for meta in metas}
    if len(named) < len(metas):  # so their folders tell them apart
        return {".".join((*meta.parent.parts, meta.stem)): meta for meta in metas}
    return named


def _json(label: str, name: PurePath, find: Find) -> Any:
    extent = _required(label, name, find)
    check_limit(name, extent.size, _MOST_JSON_BYTES, "bytes")
    with extent.path.open("rb") as file:
        file.seek(extent.offset)
        return json.loads(file.read(extent.size))


def _required(label: str, name: PurePath, find: Find) -> Extent:
    if (extent := find(name)) is None:
        raise InputError(f"{label} needs {name.name} beside it")
    return extent


def _streams(path: Path, collection: PurePath, find: Find) -> dict[str, PurePath]:
    """The metadata files that a collection lists, in its order."""
    metas: list[PurePath] = []
    for stream in _json(str(path), collection, find)["collection"].get("core:streams", []):
        name = stream["name"] if isinstance(stream, dict) else stream[0]  # or a (name, hash) pair
        file = PurePath(name.removesuffix(_META) + _META)
        # An archive keeps each recording in a folder of its name.
        places = [
            collection.parent / each for each in (file, file.name, f"{file.stem}/{file.name}")
        ]
        meta = next(filter(find, places), None)
        if meta is None:
            raise InputError(f"{path} lists the recording {name}, but {file.name} is missing")
        if meta in metas:
            raise InputError(f"{path} lists the recording {name} twice")
        metas.append(meta)
    if not metas:
        raise InputError(f"{path} lists no recording in core:streams")
    return _by_name(metas)


def _recording(label: str, meta: PurePath, find: Find) -> StoredArray:
    content = _json(label, meta, find)
    header = content.get("global", {})
    first, *later = segments = content.get("captures") or [{}]

    def count(table: dict[str, Any], key: str) -> int:
        return whole_number(table.get(key, 0), f"{label}: {key}", least=0)

    datatype = header.get("core:datatype")
    if str(datatype).startswith("r"):
        raise InputError(f"{label} holds real samples ({datatype}), not complex IQ")
    dtype = sample_type(datatype, f"{label}: core:datatype")
    channels = header.get("core:num_channels", 1)
    channels = whole_number(channels, f"{label}: core:num_channels", most=MOST_ANTENNAS)
    if any(count(segment, "core:header_bytes") for segment in later):
        raise InputError(f"{label} has headers between its segments, which are not supported")
    name = meta.with_suffix(_DATA)
    if dataset := header.get("core:dataset"):
        other = meta.with_name(PurePath(dataset).name)
        name = other if find(other) or not find(name) else name  # archiving may have renamed it
    data, skipped = _required(label, name, find), count(first, "core:header_bytes")
    size = data.size - skipped - count(header, "core:trailing_bytes")
    stored = open_raw(label, Extent(data.path, data.offset + skipped, size), dtype, channels)

    keys = ("core:sample_rate", "core:frequency", "core:global_index")
    fields = header | first
    stored = stored._replace(
        files=(_required(label, meta, find).path, data.path),
        declared={key: fields[key] for key in keys if isinstance(fields.get(key), int | float)},
    )
    starts = [count(segment, "core:sample_start") for segment in segments]
    # In a recording that was split over files, writers differ on whether starts include this.
    offset = count(header, "core:offset")
    offset = offset if starts[0] >= offset else 0
    leads = {
        start - offset: count(segment, "core:global_index") - start
        for start, segment in zip(starts, segments, strict=True)
        if "core:global_index" in segment
    }
    return _filled(stored, {starts[0] - offset: 0} | leads)


def _filled(stored: StoredArray, leads: dict[int, int]) -> StoredArray:
    """`leads[row]` is how far the radio's count of samples is ahead of the file's from that row."""
    rows, recorded = sorted(leads), stored.shape[0]
    jumps = {row: leads[row] - leads[before] for before, row in pairwise(rows) if row < recorded}
    if back := [row for row, jump in jumps.items() if jump < 0]:
        note = (
            f"{stored.name}: core:global_index goes back at sample {back[0]} of the file, so a gap "
            "there is of unknown length and is not filled"
        )
        stored = stored._replace(notes=(*stored.notes, note))
    missing = {row: jump for row, jump in jumps.items() if jump > 0}
    if (total := sum(missing.values())) > max(_MOST_FILLED_ROWS, _MOST_FILLED_RATIO * recorded):
        raise InputError(
            f"{stored.name} has {recorded:,} samples and declares gaps of {total:,}, too long to "
            "fill; without core:global_index, its segments are read end to end"
        )
    return with_gaps(Capture(stored, 0), missing) if missing else stored
