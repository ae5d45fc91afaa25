"""What a scenario with a [grid] builds beside the usual parts: its grids and its receivers."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .. import catalogue
from .._checks import whole_number
from ..errors import InputError
from ..io.recordings.grids import read_grid
from ..io.writing import PathLike
from ..modulation import named_constellation
from ..ofdm import Grid, Truth, nr_grid
from .keys import DIGEST
from .tables import Table, within

_SLOTS_A_FRAME_AND_HZ = 10 / 15e3  # a radio frame has ten slots at 15 kHz; then the DMRS repeats

MakeGrids = Callable[[Table, int], tuple[Grid, ...]]  # from a setting's form and its users


def grid_maker(form: Table, folder: PathLike) -> MakeGrids:
    """A grid file counts by its content, whose digest replaces its name in `form`."""
    constellation = named_constellation(form["modulation"])
    if "file" in form["grid"]:
        path = Path(folder, os.path.expanduser(form["grid"]["file"]))
        with within("[grid]"):
            if not path.is_file():
                raise InputError(f"the file {path} does not exist")
            grid = read_grid(path, constellation)
        digest = hashlib.sha256(repr((grid.spacing_hz, grid.transform_precoding)).encode())
        for array in (grid.pilots, grid.data, grid.prefix):
            digest.update(repr(array.shape).encode() + np.ascontiguousarray(array).tobytes())
        form["grid"]["file"] = DIGEST + digest.hexdigest()
        return lambda setting, users: (grid,)

    @cache  # settings that share a slot share its arrays
    def slot(**options: Any) -> Grid:
        return nr_grid(constellation=constellation, **options)

    def slots(setting: Table, users: int) -> tuple[Grid, ...]:
        with within("[frames]"):
            frames = whole_number(setting["frames"]["frames"], "frames")
        options = setting["grid"] | {"users": users}
        with within("[grid]"):
            first, period = slot(**options), round(_SLOTS_A_FRAME_AND_HZ * options["spacing_hz"])
            later = [(options["slot"] + n) % period for n in range(1, min(frames, period))]
            return first, *(slot(**options | {"slot": number}) for number in later)

    return slots


@dataclass(frozen=True, eq=False)
class _ForSlot:
    """Makes a receiver for a slot's grid, which is `told` these parts of the slot's truth."""

    make: Callable[..., Any]
    told: list[str]

    def __call__(self, truth: Truth) -> Any:
        known = {"adc": truth.adc, "truth": truth}
        return self.make(truth.grid, **{name: known[name] for name in self.told})


def ofdm_receiver(
    part: catalogue.Part, make: Callable[..., Any], told: list[str], grid: Grid
) -> Callable[[Truth], Any]:
    """The function of the truth that an entry takes."""
    if part.takes("truth"):
        return _ForSlot(make, [*told, "truth"])
    make(grid)  # its options are checked now, not in the first trial
    return _ForSlot(make, told)
