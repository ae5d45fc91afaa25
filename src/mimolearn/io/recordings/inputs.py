"""What a caller gives as an input: an array, a file, or one file an antenna."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import as_numbers, whole_number
from ...errors import InputError
from ..writing import PathLike
from .arrays import SUFFIXES, UnknownFormatError, open_array
from .captures import MOST_ANTENNAS, Capture, is_complex, readings
from .joining import side_by_side
from .raw import Extent, open_raw, sample_type
from .stored import StoredArray, require_file

_COMPARED_ROWS = 1024  # to tell whether two files are one recording
_ONE_BIT_VALUES = 4  # two antennas with no more values than this can agree by chance


def open_input(source: ArrayLike | PathLike, argument: str, usual_name: str) -> StoredArray:
    """An array, or FILE or FILE:NAME as `open_array` takes it. Errors call an array `argument`."""
    if isinstance(source, str | os.PathLike):
        return open_array(source, usual_name)
    name = f"`{argument}`"
    records = isinstance(source, np.ndarray) and source.dtype.names
    array = np.asarray(source) if records else as_numbers(source, name)

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        return array[(*[slice(None)] * axis, slice(start, stop))]

    return StoredArray(name, array.shape, array.dtype, read, ())


def open_capture(
    source: ArrayLike | PathLike | Sequence[PathLike],
    format: str | None = None,
    antennas: int | None = None,
) -> StoredArray:
    """As `open_input`, or raw IQ of a `format`. Several paths are one antenna each, in order."""
    if antennas is not None:
        antennas = whole_number(antennas, "`antennas`", most=MOST_ANTENNAS)
    sources: Sequence[Any] = [source]
    if isinstance(source, list | tuple) and any(map(_is_path, source)):
        sources = source
    # Wrong options surface later, as pilots that do not match, so the name carries them there.
    options = (
        "" if format is None else f" (`format` {format}, `antennas` {antennas or len(sources)})"
    )
    if len(sources) == 1:
        stored = _open_one(sources[0], format, antennas, options)
        if antennas is None:
            return stored
        capture = _of_width(stored, antennas, f"`antennas` is {antennas}")
        return stored if stored.time_first else side_by_side(stored.name, [capture])
    if not all(map(_is_path, sources)):
        raise InputError("`capture` must be all paths or all numbers")
    if antennas not in (None, len(sources)):
        raise InputError(
            f"`antennas` is {antennas}, but there are {len(sources)} files of one antenna each"
        )
    why = "several files must be one antenna each"
    parts = [_of_width(_open_one(each, format, 1), 1, why) for each in sources]
    _refuse_twins(parts)
    return side_by_side(f"{sources[0]} and {len(parts) - 1} more{options}", parts)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _open_one(
    source: Any, format: str | None, antennas: int | None, options: str = ""
) -> StoredArray:
    if format is None:
        try:
            return open_input(source, "capture", "received")
        except UnknownFormatError as error:
            hint = "for raw IQ, give `format` (such as cf32) and `antennas`"
            raise InputError(f"{error}; {hint}") from None
    dtype = sample_type(format, "`format`")
    if not _is_path(source):
        raise InputError("`format` is for raw files, and `capture` is an array")
    path = Path(source)
    require_file(path)
    suffix = path.suffix.lower()
    if suffix in SUFFIXES and (suffix != ".sigmf-data" or path.with_suffix(".sigmf-meta").exists()):
        raise InputError(f"`format` is for raw files, and {path} states its own; leave it out")
    if antennas is None:
        raise InputError(f"`antennas` is needed: {path} does not say how many are interleaved")
    return open_raw(f"{path}{options}", Extent(path, 0, path.stat().st_size), dtype, antennas)


def _of_width(stored: StoredArray, antennas: int, why: str) -> Capture:
    shape = stored.shape
    if antennas == 1 and len(shape) == 2 and 2 in shape and not is_complex(stored):
        stored = stored.reshaped((*shape, 1))  # I and Q, since they cannot be two antennas
    for capture in readings(stored, 1):
        if capture.antennas == antennas:
            return capture
    raise InputError(f"{stored.name} has shape {shape}, but {why}")


def _refuse_twins(parts: list[Capture]) -> None:
    """One antenna twice has the same noise twice, which makes a receiver too sure."""
    rows = min(part.rows for part in parts)
    seen: dict[bytes, list[Capture]] = {}
    for part in parts:
        samples = part.read(rows // 2, min(rows // 2 + _COMPARED_ROWS, rows))
        alike = seen.setdefault(samples.tobytes(), [])
        for other in alike:
            same_file = part.stored.files[-1].samefile(other.stored.files[-1])
            if same_file or len(np.unique(samples)) > _ONE_BIT_VALUES:
                raise InputError(
                    f"{other.name} and {part.name} are one recording, given twice; "
                    "give each antenna once"
                )
        alike.append(part)
