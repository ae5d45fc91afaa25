"""OFDM grids in .npz and .mat files, alone or as a cycle along a leading axis."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...modulation import Constellation
from ...ofdm.cycle import checked_cycle
from ...ofdm.grid import MOST_ELEMENTS, Grid, checked_grid
from ..kinds import Kind
from ..replacing import replacing
from ..writing import PathLike, check_outputs
from .arrays import read_arrays

_NEEDED = ("pilots", "data", "prefix")
_OPTIONAL = ("spacing_hz", "transform_precoding")
_MOST_BYTES = 64 * MOST_ELEMENTS  # an older .mat file counts whole, with any samples in it


def read_grid(path: PathLike, constellation: Constellation) -> Grid:
    """The grid in a file of the arrays `pilots`, `data` and `prefix`.

    It may also hold `spacing_hz` and `transform_precoding`.
    """
    grids = read_cycle(path, constellation)
    if len(grids) > 1:
        raise InputError(f"{path} holds a cycle of {len(grids)} grids; read it with read_cycle")
    return grids[0]


def read_cycle(path: PathLike, constellation: Constellation) -> list[Grid]:
    """The grids in a file whose `pilots` may have a leading axis, as may `data` and `prefix`."""
    arrays = read_arrays(path, (*_NEEDED, *_OPTIONAL), max_bytes=_MOST_BYTES)
    if missing := [name for name in _NEEDED if name not in arrays]:
        raise InputError(f"{path} is not a grid file: it lacks {' and '.join(missing)}")
    pilots, data, prefix = (arrays[name] for name in _NEEDED)
    if pilots.ndim == 2 or pilots.shape == data.shape:  # MATLAB drops a last axis of 1
        pilots = pilots[..., None]
    options = {name: np.squeeze(arrays[name]).tolist() for name in _OPTIONAL if name in arrays}
    try:
        layouts = [(pilots, data, prefix)]
        if pilots.ndim == 4 and len(pilots):
            shared_prefix = np.squeeze(prefix).ndim < 2 and prefix.shape != pilots.shape[:2]
            each_data = _for_each(data, "data", len(pilots), shared=data.ndim < 3)
            each_prefix = _for_each(prefix, "prefix", len(pilots), shared=shared_prefix)
            layouts = list(zip(pilots, each_data, each_prefix, strict=True))
        return [
            Grid(pilots=pilots, data=data, prefix=prefix, constellation=constellation, **options)
            for pilots, data, prefix in layouts
        ]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _for_each(array: np.ndarray, name: str, grids: int, *, shared: bool) -> list[np.ndarray]:
    if not shared and len(array) != grids:
        raise InputError(f"pilots holds {grids} grids, but {name} holds {len(array)}")
    return [array] * grids if shared else list(array)


def write_grid(path: PathLike, grid: Grid | Sequence[Grid]) -> None:
    """Write a grid, or a cycle of them, to a .npz or .mat file. The constellation is left out."""
    from scipy.io import savemat  # slow to import

    grids = checked_cycle(grid) if isinstance(grid, Sequence) else (checked_grid(grid),)
    for name in ("symbols", *_OPTIONAL):
        if len({getattr(each, name) for each in grids}) > 1:
            raise InputError(f"these grids differ in {name}, so each needs a file of its own")
    if sum(each.pilots.nbytes + each.data.nbytes for each in grids) > _MOST_BYTES:
        raise InputError(f"these grids take over {_MOST_BYTES >> 20} MiB; split them among files")
    path = Path(path)
    check_outputs((), path=(path, _GRID))
    arrays = {name: getattr(grids[0], name) for name in (*_NEEDED, *_OPTIONAL)}
    if len(grids) > 1:
        arrays |= {name: np.stack([getattr(each, name) for each in grids]) for name in _NEEDED}
    arrays = {name: value for name, value in arrays.items() if value is not None}
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".mat":
            savemat(file, arrays, do_compression=True)
        else:
            np.savez_compressed(file, **arrays)


def _holds_only_a_grid(path: Path) -> bool:
    """A capture may hold its grid too, and must not be replaced."""
    from scipy.io import whosmat

    if path.suffix.lower() == ".mat":
        names = {name for name, *_ in whosmat(path)}
    else:
        with np.load(path) as archive:
            names = set(archive.files)
    return set(_NEEDED) <= names <= {*_NEEDED, *_OPTIONAL}


_GRID = Kind(
    "a grid",
    ".npz or .mat",
    lambda path: path.suffix.lower() in (".npz", ".mat"),
    _holds_only_a_grid,
)
