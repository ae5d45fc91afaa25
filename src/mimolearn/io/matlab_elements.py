"""Checking the elements of a version 5 to 7 file, as MathWorks' "MAT-File Format" lays them out.

SciPy's reader trusts their types and sizes, so one damaged byte can crash the process.
"""

import io
import math
import struct
import zlib
from collections.abc import Callable
from typing import BinaryIO

_MATRIX, _COMPRESSED = 14, 15
_NUMBERS_OR_TEXT = {*range(1, 8), 9, 12, 13, 16, 17, 18}
_TEXT_CLASS, _SPARSE_CLASS, _LAST_NUMERIC_CLASS, _OPAQUE_CLASS = 4, 5, 15, 17
_COMPLEX_FLAG = 0x800
_TAG_BYTES, _HEADER_ELEMENTS = 8, 3  # an array starts with its flags, its shape and its name
_MOST_BLANKS = 2**16  # blank text and structs without fields take no room


def check_elements(file: BinaryIO, count: Callable[[int], None]) -> None:
    """Raise ValueError for a damaged variable. `count` gets each one's size before it expands."""
    file.seek(126)
    order = "<" if file.read(2) == b"IM" else ">"
    while tag := file.read(_TAG_BYTES):
        kind, size = struct.unpack(order + "II", tag)
        end, variable = file.tell() + size, file
        if kind == _COMPRESSED:
            start = file.tell()
            tag = zlib.decompressobj().decompress(file.read(4096), _TAG_BYTES)
            size = struct.unpack(order + "II", tag)[1]
            count(size)
            file.seek(start)
            packed = file.read(end - start)
            variable = io.BytesIO(zlib.decompressobj().decompress(packed, _TAG_BYTES + size))
            variable.seek(_TAG_BYTES)
        else:
            count(size)
        _check_array(variable, size, order)
        file.seek(end)
    file.seek(0)


def _check_array(stream: BinaryIO, size: int, order: str) -> None:
    end = stream.tell() + size
    kinds: list[int] = []
    header: list[tuple[int, ...]] = []  # the flags, and the shape
    while stream.tell() < end and (tag := stream.read(_TAG_BYTES)):
        (kind, length), start = struct.unpack(order + "II", tag), stream.tell()
        if kind >> 16:  # a small element, whose data is the tag's second half
            kind, length = kind & 0xFFFF, 0
        if kind == _MATRIX and len(kinds) >= _HEADER_ELEMENTS:
            _check_array(stream, length, order)
        elif kind not in _NUMBERS_OR_TEXT or start + length > end or (not kinds and length != 8):
            raise ValueError("a variable is damaged")
        elif len(kinds) < 2:
            header.append(struct.unpack(f"{order}{length // 4}i", stream.read(length // 4 * 4)))
        kinds.append(kind)
        stream.seek(start + length + -length % _TAG_BYTES)
    if kinds and not _is_whole(kinds, header, size):
        raise ValueError("a variable is damaged or cut short")


def _is_whole(kinds: list[int], header: list[tuple[int, ...]], size: int) -> bool:
    """Whether the array has the elements that its class needs, and room for its shape."""
    if len(kinds) < _HEADER_ELEMENTS:
        return False
    (flags, _), shape = header
    array_class = flags & 0xFF
    if _TEXT_CLASS <= array_class <= _LAST_NUMERIC_CLASS:
        parts = (3 if array_class == _SPARSE_CLASS else 1) + bool(flags & _COMPLEX_FLAG)
        if len(kinds) != _HEADER_ELEMENTS + parts or _MATRIX in kinds:
            return False
    if array_class in (_SPARSE_CLASS, _OPAQUE_CLASS):  # an object has its name for a shape
        return True
    return bool(shape) and min(shape) >= 0 and math.prod(shape) <= max(size, _MOST_BLANKS)
