"""OFDM grids in .npz and .mat files."""

import numpy as np

from ...errors import InputError
from ...modulation import Constellation
from ...ofdm.grid import MOST_ELEMENTS, Grid
from ..writing import PathLike
from .arrays import read_arrays

_NEEDED = ("pilots", "data", "prefix")
_MOST_BYTES = 64 * MOST_ELEMENTS  # an older .mat file counts whole, with any samples in it


def read_grid(path: PathLike, constellation: Constellation) -> Grid:
    """The grid in a file of the arrays `pilots`, `data` and `prefix`, and perhaps `spacing_hz`."""
    arrays = read_arrays(
        path, (*_NEEDED, "spacing_hz", "transform_precoding"), max_bytes=_MOST_BYTES
    )
    if missing := [name for name in _NEEDED if name not in arrays]:
        raise InputError(f"{path} is not a grid file: it lacks {' and '.join(missing)}")
    pilots, spacing = arrays["pilots"], arrays.get("spacing_hz")
    try:
        return Grid(
            pilots=pilots[..., None] if pilots.ndim == 2 else pilots,  # MATLAB drops a last 1
            data=arrays["data"],
            prefix=arrays["prefix"],
            constellation=constellation,
            spacing_hz=None if spacing is None else np.squeeze(spacing).tolist(),
            transform_precoding=bool(np.any(arrays.get("transform_precoding", False))),
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
