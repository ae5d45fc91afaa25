"""Writing results so that a failure loses nothing and text stays text."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

PLOT_SUFFIXES = (".png", ".pdf", ".svg")


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises RuntimeError on a loop of links


def _same_file(a: Path, b: Path) -> bool:
    return _resolved(a) == _resolved(b) or (a.exists() and b.exists() and a.samefile(b))


def check_outputs(inputs: list[Path], outputs: Mapping[str, Path | None]) -> None:
    """Refuse now what would destroy an input, or fail only after the work. Keys name arguments."""
    given = {f"`{argument}`": path for argument, path in outputs.items() if path is not None}
    for argument, path in given.items():
        if any(_same_file(path, source) for source in inputs):
            raise InputError(f"{argument} {path} would overwrite an input file")
        if path.is_dir():
            raise InputError(f"{argument} needs a file name, and {path} is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"{argument} {path} is read-only")
        if path.is_file() or not path.exists():  # devices and pipes are written in place
            folder = next(parent for parent in _resolved(path).parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
                raise InputError(f"{argument} {path}: {folder} is not a writable folder")
    for first, second in combinations(given, 2):
        if _same_file(given[first], given[second]):
            raise InputError(f"{first} and {second} are both {given[first]}")
    if (plot := outputs.get("plot")) and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"`plot` {plot} must end in one of {', '.join(PLOT_SUFFIXES)}")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    path = Path(path)
    if path.exists() and not path.is_file():  # a device or a pipe must not be renamed over
        yield path
        return
    path = _resolved(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _as_text(cell: object) -> object:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe leads it."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + cell
    return cell


def write_csv(table: "pd.DataFrame", path: PathLike) -> None:
    """Write a table without its index, atomically."""
    import pandas as pd  # slow to import, and `replacing` does not need it

    safe = table.rename(columns=_as_text)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind == "O":
            # Series.map would infer a new type, and turn integers beside None into floats.
            cells = pd.Series(map(_as_text, safe.iloc[:, position]), safe.index, dtype=object)
            safe.isetitem(position, cells)
    if Path(path).suffix.lower() == ".zst" and not find_spec("zstandard"):
        raise InputError(f"{path}: writing .zst needs the zstandard package; use .csv or .csv.gz")
    with replacing(path) as temporary:
        safe.to_csv(temporary, index=False, lineterminator="\n")
