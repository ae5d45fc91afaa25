"""The variables of a MATLAB file of any version."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .damage import check_limit, reading
from .extras import optional
from .matlab_elements import check_elements

_MAX_DEPTH = 8  # references in a version 7.3 file can form a loop


@dataclass(frozen=True)
class LazyArray:
    """Numbers that stay in a version 7.3 file until sliced. Complex ones come as records."""

    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        index += (slice(None),) * (len(self.shape) - len(index))
        with reading(self.path, "a MATLAB file"), _hdf5(self.path) as root:
            return np.asarray(root[self.key][index[::-1]]).T  # HDF5 has the axes in reverse


def read_variables(path: Path, *, max_bytes: int, lazy: bool = False) -> dict[str, Any]:
    """Every array, with MATLAB's axes, and with a struct's fields named ``struct.field``.

    Text comes as arrays of str. A struct array or a cell array gives one row an element, if its
    elements are alike. A sparse matrix comes full, if that fits in `max_bytes`. Anything else, such
    as a table object, is None. A file that would expand past `max_bytes` is refused first.

    With `lazy`, nothing is read from a version 7.3 file: its numbers come as `LazyArray`, and its
    text and cells as None. So does a sparse matrix of any version.
    """
    from scipy import sparse
    from scipy.io import loadmat, matlab

    expanded = 0

    def count(size: int) -> None:
        nonlocal expanded
        expanded += size
        check_limit(path, expanded, max_bytes)

    def full(value: Any) -> Any:
        if not sparse.issparse(value):
            return value
        size = math.prod(value.shape) * value.dtype.itemsize
        if lazy or expanded + size > max_bytes:
            return None
        count(size)
        value.tocsc().check_format()  # `toarray` trusts the indices
        return value.toarray()

    with path.open("rb") as file, reading(path, "a MATLAB file"):
        version = matlab.matfile_version(file)[0]
        if version == 2:
            with _hdf5(path) as root:
                tree = _from_hdf5(root, count, lazy)
        else:
            if version == 1:
                check_elements(file, count)
            else:
                count(path.stat().st_size)
            tree = {name: _from_scipy(v) for name, v in loadmat(file).items() if name[:2] != "__"}
        return {name: _as_array(full(value)) for name, value in _flatten("", tree)}


def as_complex(array: np.ndarray) -> np.ndarray:
    """Join the records in which version 7.3 stores complex numbers. Other arrays pass through."""
    return array["real"] + 1j * array["imag"] if array.dtype.names == ("real", "imag") else array


def _hdf5(path: Path) -> Any:
    return optional("h5py", "formats").File(path, "r")


# Both versions become one kind of tree: a struct is a dict, and cells are nested lists.


def _from_scipy(value: Any) -> Any:
    if type(value) is not np.ndarray:  # objects and function handles are subclasses
        return value if hasattr(value, "toarray") else None
    if fields := value.dtype.names:
        return _cells(value, lambda each: {field: _from_scipy(each[field]) for field in fields})
    return _cells(value, _from_scipy) if value.dtype.kind == "O" else value


def _from_hdf5(node: Any, count: Callable[[int], None], lazy: bool, depth: int = 0) -> Any:
    def inner(key: Any) -> Any:
        group = node if isinstance(key, str) else node.file
        return _from_hdf5(group[key], count, lazy, depth + 1)

    if depth > _MAX_DEPTH or "MATLAB_object_decode" in node.attrs:
        return None
    if "MATLAB_sparse" in node.attrs:
        return None if lazy else _sparse(node, count)
    if hasattr(node, "keys"):
        return {name: inner(name) for name in node if name[0] != "#"}
    if node.attrs.get("MATLAB_empty", 0):  # the data are then the shape
        return np.empty((0, 0))
    is_text = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item() == "char"
    is_cells = node.dtype.kind == "O"  # references to a cell's or a struct array's elements
    if lazy:
        array = LazyArray(Path(node.file.filename), node.name, node.shape[::-1], node.dtype)
        return None if is_text or is_cells else array
    count(node.nbytes)
    values = np.asarray(node[()]).T
    if is_text:
        rows = np.atleast_2d(values).astype("<u2")
        return np.array([row.tobytes().decode("utf-16-le") for row in rows])
    return _cells(values, inner) if is_cells else as_complex(values)


def _sparse(group: Any, count: Callable[[int], None]) -> Any:
    """Compressed columns, with the number of rows as an attribute. All zeros store no data."""
    from scipy.sparse import csc_array

    count(sum(part.nbytes for part in group.values()))
    data, rows, starts = (np.ravel(group.get(name, [])) for name in ("data", "ir", "jc"))
    shape = (int(group.attrs["MATLAB_sparse"]), len(starts) - 1)
    matrix = csc_array((as_complex(data), rows.astype(int), starts.astype(int)), shape)
    matrix.check_format()  # an index out of range would write outside the full matrix
    return matrix


def _cells(array: np.ndarray, convert: Callable[[Any], Any]) -> Any:
    """The converted elements as nested lists, or alone if there is one."""
    cells = np.empty(array.shape, object)
    for index, element in np.ndenumerate(array):
        cells[index] = convert(element)
    return cells.squeeze().tolist() if cells.size else np.empty((0, 0))


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        value = {field: [each.get(field) for each in value] for field in value[0]}
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _flatten(f"{name}.{field}" if name else field, inner)
    else:
        yield name, value


def _as_array(value: Any) -> Any:
    """An array of numbers or text as it is, or cells stacked with blanks for the empty ones."""
    if isinstance(value, LazyArray):
        return value
    if not isinstance(value, list):
        return value if isinstance(value, np.ndarray) and value.dtype.kind in "biufcU" else None
    items = [item.squeeze() for item in map(_as_array, value) if item is not None]
    shapes = {item.shape for item in items if item.size}
    if len(items) < len(value) or len(shapes) != 1:
        return None
    shape = shapes.pop()
    blank = "" if any(item.dtype.kind == "U" for item in items) else np.nan
    return np.array([item if item.size else np.full(shape, blank) for item in items])
