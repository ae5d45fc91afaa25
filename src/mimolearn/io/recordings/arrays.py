"""Reading and writing users' arrays, in pieces where the format allows."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..damage import check_limit, reading
from ..extras import optional
from ..matlab import LazyArray, as_complex, read_variables
from ..writing import PathLike

_SIGMF_SUFFIXES = (".sigmf", ".sigmf-meta", ".sigmf-data")
_MOST_MAT_BYTES = 2**32


class StoredArray(NamedTuple):
    """An array in a file. ``read(axis, start, stop)`` gives a slice along one axis."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int, int, int], np.ndarray]
    files: tuple[Path, ...]
    time_first: bool = False  # whether the format itself says so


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
    _require_file(path)
    suffix = path.suffix.lower()
    if suffix in (".npz", ".mat"):
        reader = _open_npz if suffix == ".npz" else _open_mat
        return reader(path, lambda names: _chosen(path, names, name, usual_name))
    if suffix not in (".npy", *_SIGMF_SUFFIXES):
        raise InputError(f"{path} must be a .npy, .npz, .mat or SigMF file")
    if name is not None:
        raise InputError(f"{path} holds one array without a name, so leave out :{name}")
    return _open_npy(path) if suffix == ".npy" else _open_sigmf(path)


def read_arrays(path: PathLike, names: Collection[str], *, max_bytes: int) -> dict[str, np.ndarray]:
    """Those of `names` that a .npz or .mat file holds, whole, keyed as `names` spells them.

    They match in any letter case, and may be the fields of one struct. Axes are as NumPy or MATLAB
    shows them: from a .mat, a scalar is (1, 1) and a logical is 0 or 1 as uint8. Arrays that would
    expand past `max_bytes` are refused first; before version 7.3, the whole .mat file counts.
    """
    path = Path(path)
    _require_file(path)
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


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")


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


def _chosen(path: Path, names: Collection[str], name: str | None, usual_name: str) -> str:
    if name is not None and name in names:
        return name
    if name is None and len(names) == 1:
        return next(iter(names))
    matches = [each for each in names if each.casefold() == (name or usual_name).casefold()]
    if len(matches) == 1:
        return matches[0]
    if names and name is not None:
        raise InputError(f"{path} has no array {name!r}; it holds {', '.join(names)}")
    if not names:
        raise InputError(f"{path} holds no array of numbers")
    raise InputError(
        f"{path} holds {', '.join(names)}; say which is {usual_name!r} by writing {path}:NAME"
    )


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
        name: array if isinstance(array, LazyArray) else array.squeeze()
        for name, array in read_variables(path, max_bytes=_MOST_MAT_BYTES, lazy=True).items()
        if array is not None and math.prod(array.shape) > 1 and array.dtype.kind != "U"
    }
    name = choose(arrays)
    return _sliced(path, name, arrays[name])


def _open_sigmf(path: Path) -> StoredArray:
    sigmf = optional("sigmf", "formats")
    names = sigmf.sigmffile.get_sigmf_filenames(path)
    if path.suffix != ".sigmf" and not names["meta_fn"].exists():
        raise InputError(f"{path} needs {names['meta_fn'].name} beside it")
    with reading(path, "SigMF"):
        recording: Any = sigmf.fromfile(str(path), skip_checksum=True, autoscale=False)
    if recording.data_file is None and recording.data_buffer is None:
        raise InputError(f"{path} needs {names['data_fn'].name} beside it")
    datatype, channels = recording.get_global_field("core:datatype"), recording.num_channels
    if not datatype.startswith("c"):
        raise InputError(f"{path} holds real samples ({datatype}), not complex IQ")
    if any(part.get("core:header_bytes") for part in recording.get_captures()[1:]):
        raise InputError(f"{path} has headers between its segments, which are not supported")

    def read(axis: int, start: int, stop: int) -> np.ndarray:
        return recording.read_samples(start, stop - start).reshape(-1, channels)

    files = (path, names["meta_fn"], Path(recording.data_file or path))
    dtype = sigmf.sigmffile.dtype_info(datatype)["sample_dtype"]
    return StoredArray(str(path), (recording.sample_count, channels), dtype, read, files, True)
