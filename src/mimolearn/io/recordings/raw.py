"""Interleaved IQ without a header, as GNU Radio and UHD write it and as SigMF holds it."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from .stored import StoredArray

FORMATS = "cf32, cf64, ci8, ci16, ci32, cu8, cu16 or cu32, perhaps with _le or _be"
_ALIASES = {"fc": "cf", "sc": "ci", "cs": "ci"}  # UHD's two, and SoapySDR's


class Extent(NamedTuple):
    """A run of bytes in a file."""

    path: Path
    offset: int
    size: int


def sample_type(format: object, argument: str) -> np.dtype:
    """The type of one sample. It is little-endian unless the name ends in _be."""
    text = str(format).lower()
    text = _ALIASES.get(text[:2], text[:2]) + text[2:]
    match = re.fullmatch(r"c(f32|f64|[iu](?:8|16|32))(_le|_be)?", text)
    if match is None:
        raise InputError(
            f"{argument} must be {FORMATS}, or UHD's fc32, fc64, sc8 or sc16; got {format!r}"
        )
    order, kind, size = ">" if match[2] == "_be" else "<", match[1][0], int(match[1][1:]) // 8
    if kind == "f":
        return np.dtype(f"{order}c{2 * size}")
    return np.dtype([(part, f"{order}{kind}{size}") for part in ("real", "imag")])


def open_raw(name: str, extent: Extent, dtype: np.dtype, antennas: int) -> StoredArray:
    """The whole rows of `extent`. A row is one sample of each antenna."""
    row_bytes = antennas * dtype.itemsize
    rows, spare = divmod(extent.size, row_bytes)
    if rows < 1:
        raise InputError(f"{name} is empty, or shorter than one row of samples")

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        # Plain reads, since the pages of a memory map stay with the process once touched.
        count, offset = (stop - start) * antennas, extent.offset + start * row_bytes
        values = np.fromfile(extent.path, dtype, count, offset=offset)
        if len(values) < count:
            raise InputError(f"{extent.path} became shorter while it was being read")
        return values.reshape(-1, antennas)

    cut = (
        f"{name} ends within a row: its {rows} whole rows are read, and not the last {spare} bytes"
    )
    notes = (cut,) if spare else ()
    return StoredArray(name, (rows, antennas), dtype, read, (extent.path,), True, notes)
