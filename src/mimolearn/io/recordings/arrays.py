"""Reading users' arrays, in pieces where the format allows."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..damage import check_limit, reading
from ..matlab import LazyArray, as_complex, read_variables
from ..writing import PathLike
from . import sigmf
from .stored import StoredArray, chosen, require_file

SUFFIXES = (".npy", ".npz", ".mat", *sigmf.SUFFIXES)
_MOST_MAT_BYTES = 2**32


class UnknownFormatError(InputError):
    """A file's name says nothing of its format."""


def read_npy(path: PathLike) -> np.memmap:
    """Map a .npy file into memory, read-only. Nothing in it is unpickled."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InputError(f"{path} is not a whole .npy file of numbers ({error})") from error


def open_array(source: PathLike, usual_name: str) -> StoredArray:
    """Open FILE or FILE:NAME. Of several arrays, the one called `usual_name` is the default."""
    path, name = Path(source), None
    if not path.exists() and ":" in path.name:
        file, name = path.name.rsplit(":", 1)
        path = path.with_name(file)
    if not path.exists() and Path(f"{path}.sigmf-meta").exists():
        path = Path(f"{path}.sigmf-meta")
    require_file(path)
    suffix = path.suffix.lower()
    if suffix in (".npz", ".mat"):
        reader = _open_npz if suffix == ".npz" else _open_mat
        return reader(path, lambda names: chosen(path, names, name, usual_name))
    if suffix in sigmf.SUFFIXES:
        return sigmf.open_sigmf(path, name, usual_name)
    if path.with_suffix("").suffix.lower() == ".sigmf":
        raise InputError(f"{path} is a compressed SigMF archive; unpack it first")
    if suffix != ".npy":
        raise UnknownFormatError(f"{path} is not named as a .npy, .npz, .mat or SigMF file")
    if name is not None:
        raise InputError(f"{path} holds one array without a name, so leave out :{name}")
    return _open_npy(path)


def read_arrays(path: PathLike, names: Collection[str], *, max_bytes: int) -> dict[str, np.ndarray]:
    """Those of `names` that a .npz or .mat file holds, whole, keyed as `names` spells them.

    They match in any letter case, and may be the fields of one struct. Axes are as NumPy or MATLAB
    shows them: from a .mat, a scalar is (1, 1) and a logical is 0 or 1 as uint8. Arrays that would
    expand past `max_bytes` are refused first; before version 7.3, the whole .mat file counts.
    """
    path = Path(path)
    require_file(path)
    if path.suffix.lower() == ".npz":
        with _npz(path) as archive:
            keys = _keys(path, archive.files, names)
            parts = [
                part
                for part in archive.zip.infolist()
                if part.filename.removesuffix(".npy") in keys.values()
            ]
            check_limit(path, sum(part.file_size for part in parts), max_bytes)
            arrays = {key: archive[key] for key in keys.values()}
    elif path.suffix.lower() == ".mat":
        variables = read_variables(path, max_bytes=max_bytes, lazy=True)
        keys = _keys(path, variables, names)
        arrays = {key: variables[key] for key in keys.values()}
        unread = {key: array for key, array in arrays.items() if isinstance(array, LazyArray)}
        size = sum(math.prod(array.shape) * array.dtype.itemsize for array in unread.values())
        check_limit(path, size, max_bytes)
        arrays |= {key: as_complex(array[()]) for key, array in unread.items()}
    else:
        raise InputError(f"{path} must be a .npz or .mat file")
    for key, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufc":
            raise InputError(f"{path}: {key} must be a full array of numbers")
    return {name: arrays[key] for name, key in keys.items()}


def _keys(path: Path, stored: Collection[str], names: Collection[str]) -> dict[str, str]:
    """Where each name is stored: in the struct that holds the most of them, or else at the top."""
    wanted = {name.casefold(): name for name in names}
    structs: dict[str, dict[str, str]] = {"": {}}
    for key in stored:
        struct, _, field = key.rpartition(".")
        if name := wanted.get(field.casefold()):
            twin = structs.setdefault(struct, {}).setdefault(name, key)
            if twin != key:
                raise InputError(f"{path} holds both {twin} and {key}; keep one")
    best, *others = sorted(structs.values(), key=len, reverse=True)
    if others and len(others[0]) == len(best):
        both = " and ".join(", ".join(keys.values()) for keys in (best, others[0]))
        raise InputError(f"{path} holds both {both}; keep one set, in one place")
    return structs[""] | best


def _along(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))


def _sliced(path: Path, name: str, array: np.ndarray | LazyArray) -> StoredArray:
    return StoredArray(
        f"{path}:{name}", array.shape, array.dtype, lambda *part: array[_along(*part)], (path,)
    )


def _open_npy(path: Path) -> StoredArray:
    mapped = read_npy(path)
    dtype, offset, flipped = mapped.dtype, mapped.offset, not mapped.flags.c_contiguous
    shape = mapped.shape[::-1] if flipped else mapped.shape

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        # Plain reads, since the pages of a memory map stay with the process once touched.
        axis = len(shape) - 1 - axis if flipped else axis
        before, after = shape[:axis], shape[axis + 1 :]
        out = np.empty((math.prod(before), (stop - start) * math.prod(after)), dtype)
        with open(path, "rb") as file:
            for number, run in enumerate(out.view(np.uint8)):
                first = (number * shape[axis] + start) * math.prod(after)
                file.seek(offset + first * dtype.itemsize)
                if file.readinto(run.data) != len(run):
                    raise InputError(f"{path} became shorter while it was being read")
        out = out.reshape(*before, stop - start, *after)
        return out.T if flipped else out

    return StoredArray(str(path), mapped.shape, dtype, read, (path,))


@contextmanager
def _npz(path: Path) -> Iterator[Any]:
    with open(path, "rb") as file, reading(path, ".npz"):
        yield np.lib.npyio.NpzFile(file, allow_pickle=False)


def _open_npz(path: Path, choose: Callable[[Collection[str]], str]) -> StoredArray:
    with _npz(path) as archive:
        name = choose(archive.files)
        return _sliced(path, name, np.asarray(archive[name]))


def _open_mat(path: Path, choose: Callable[[Collection[str]], str]) -> StoredArray:
    arrays = {
        name: array
        for name, array in read_variables(path, max_bytes=_MOST_MAT_BYTES, lazy=True).items()
        if array is not None and math.prod(array.shape) > 1 and array.dtype.kind != "U"
    }
    name = choose(arrays)
    return _sliced(path, name, arrays[name])
