"""A scenario's own pilots, which count by their content and not by their file's name."""

import hashlib
import os
from pathlib import Path

import numpy as np

from .._checks import complex_matrix
from ..errors import InputError
from ..io.recordings.arrays import read_npy
from ..io.writing import PathLike
from ..narrowband.pilots import NAMES
from ..simulation.memory import checked_total, memory_limit
from .keys import DIGEST
from .tables import Table, within


def read_pilot_files(form: Table, folder: PathLike) -> dict[str, np.ndarray]:
    """The arrays by their digests, which replace the files' names in `form`."""
    tables = {f"receiver {each['name']!r}": each for each in form["receivers"]}
    arrays = {}
    for place, table in ({"[frames]": form["frames"]} | tables).items():
        if table.get("pilots") not in (None, *NAMES):
            with within(place):
                array = _read(Path(folder, os.path.expanduser(table["pilots"])))
            digest = hashlib.sha256(repr(array.shape).encode() + array.tobytes())
            table["pilots"] = DIGEST + digest.hexdigest()
            arrays[table["pilots"]] = array
    return arrays


def _read(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"the file of pilots {path} does not exist")
    stored = read_npy(path)
    checked_total({f"the pilots in {path}": 48 * stored.size}, memory_limit())
    with within(str(path)):
        # A copy, so that the digest stays true.
        return np.array(complex_matrix(stored, "pilots", "time, users"), "<c16")
