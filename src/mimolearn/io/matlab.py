"""The variables of a MATLAB file of any version."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .extras import optional

Variables = dict[str, NDArray[Any] | None]

_COMPRESSED = 15  # miCOMPRESSED in MathWorks' "MAT-File Format"
_MAX_DEPTH = 8


def read_variables(path: Path, *, max_bytes: int) -> Variables:
    """Every array, in MATLAB's axis order, with a struct's fields named ``struct.field``.

    Text comes as arrays of str. A struct array or a cell array gives one row an element, if its
    elements are alike. Anything else, such as a table object or a sparse matrix, is None. A file
    that would expand past `max_bytes` is refused first.
    """
    from scipy.io import loadmat, matlab

    try:
        with path.open("rb") as file:
            version = matlab.matfile_version(file)[0]
            if version == 2:
                with optional("h5py", "formats").File(path, "r") as root:
                    return dict(_flatten("", _Hdf5Reader(root, max_bytes).read(root)))
            if (_expanded_size(file) if version == 1 else path.stat().st_size) > max_bytes:
                raise _TooLargeError
            contents = loadmat(file, simplify_cells=True)
        return dict(_flatten("", {k: v for k, v in contents.items() if not k.startswith("__")}))
    except _TooLargeError:
        raise InputError(
            f"{path} has more than the limit of {max_bytes:,} bytes when expanded"
        ) from None
    except (ImportError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # SciPy and h5py raise many kinds for a damaged file
        raise InputError(f"{path} cannot be read as a MATLAB file: {error}") from error


class _TooLargeError(Exception):
    pass


def _expanded_size(file: Any) -> int:
    """The sum of the sizes that a version 5 to 7 file states; `whosmat` cannot see into structs."""
    file.seek(126)
    tag = struct.Struct("<II" if file.read(2) == b"IM" else ">II")
    total = 0
    while header := file.read(tag.size):
        kind, size = tag.unpack(header)
        end = file.tell() + size
        if kind == _COMPRESSED:
            size = tag.unpack(zlib.decompressobj().decompress(file.read(4096), tag.size))[1]
        total += size
        file.seek(end)
    file.seek(0)
    return total


class _Hdf5Reader:
    """Reads version 7.3 into what `loadmat` gives for older versions, within a budget of bytes."""

    def __init__(self, root: Any, max_bytes: int) -> None:
        self.root, self.bytes_left = root, max_bytes

    def read(self, node: Any, depth: int = 0) -> Any:
        kind = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
        if depth > _MAX_DEPTH or {"MATLAB_object_decode", "MATLAB_sparse"} & set(node.attrs):
            return None
        if hasattr(node, "keys"):
            return {name: self.read(node[name], depth + 1) for name in node if name[0] != "#"}
        if node.attrs.get("MATLAB_empty", 0):  # the data are then the shape
            return np.empty(0)
        self.bytes_left -= node.nbytes
        if self.bytes_left < 0:
            raise _TooLargeError
        array = np.asarray(node[()]).T
        if array.dtype.names == ("real", "imag"):
            array = array["real"] + 1j * array["imag"]
        elif kind == "char":
            rows = np.atleast_2d(array).astype("<u2")
            array = np.array([row.tobytes().decode("utf-16-le") for row in rows])
        elif array.dtype.kind == "O":  # references to a cell's or a struct array's elements
            cells = np.empty(array.shape, object)
            for index, reference in np.ndenumerate(array):
                cells[index] = self.read(self.root[reference], depth + 1)
            array = cells
        return array.squeeze()


def _flatten(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any] | None]]:
    if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        value = {field: [each.get(field) for each in value] for field in value[0]}
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _flatten(f"{name}.{field}" if name else field, inner)
    else:
        yield name, _as_array(value)


def _as_array(value: Any) -> NDArray[Any] | None:
    if isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.ndim:
        value = list(value)
    if not isinstance(value, list):
        array = np.asarray(value)
        return array if array.dtype.kind in "biufcU" else None
    items = [item for item in map(_as_array, value) if item is not None]
    shapes = {item.shape for item in items if item.size}
    if len(items) < len(value) or len(shapes) != 1:
        return None
    shape = shapes.pop()
    blank = "" if any(item.dtype.kind == "U" for item in items) else np.nan
    return np.array([item if item.size else np.full(shape, blank) for item in items])
