"""Writing results so that no other file is lost and text stays text."""

import io
import os
from collections.abc import Collection
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from .kinds import Kind, separator
from .replacing import is_stream, replacing, resolved

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]


def check_outputs(inputs: Collection[Path], **outputs: tuple[Path | None, Kind]) -> None:
    """Refuse now what would destroy a file, or fail only after the work. Keys name arguments."""
    given = {f"`{key}`": (path, kind) for key, (path, kind) in outputs.items() if path is not None}
    for (first, (path, _)), (second, (other, _)) in combinations(given.items(), 2):
        if _same_file(path, other):
            raise InputError(f"{first} and {second} are both {path}")
    for argument, (path, kind) in given.items():
        if any(_same_file(path, source) for source in inputs):
            raise InputError(f"{argument} {path} would overwrite an input file")
        if path.is_dir():
            raise InputError(f"{argument} needs a file name, and {path} is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"{argument} {path} is read-only")
        if not is_stream(path):
            folder = next(parent for parent in resolved(path).parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
                raise InputError(f"{argument} {path}: {folder} is not a writable folder")
        if not kind.suits(path):
            raise InputError(f"{argument} {path} must end in {kind.suffixes}")
        if not is_replaceable(path, kind):
            raise InputError(
                f"{argument} {path} holds something other than {kind.name}; "
                "choose another name, or delete the file"
            )


def is_replaceable(path: Path, kind: Kind) -> bool:
    """Whether `path` holds nothing, or an earlier output of this kind."""
    path = path if path.exists() else resolved(path)  # as in new/../old.csv
    if not path.is_file() or not path.stat().st_size:
        return True
    try:
        return kind.matches(path)
    except Exception:  # parsers raise almost any kind on foreign bytes
        return False


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write a table atomically, with the tabs or compression that its name asks for."""
    with replacing(path) as draft:
        _as_text(table).to_csv(draft, sep=separator(path), index=False, lineterminator="\n")


def write_figure(figure: "Figure", path: Path) -> None:
    """Write a figure atomically, in the format that its name asks for."""
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower())


def as_csv(table: "pd.DataFrame") -> bytes:
    return _as_text(table).to_csv(index=False, lineterminator="\n").encode()


def as_png(figure: "Figure") -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def _same_file(a: Path, b: Path) -> bool:
    return resolved(a) == resolved(b) or (a.exists() and b.exists() and a.samefile(b))


def _as_text(table: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd  # slow to import

    safe = table.rename(columns=_escaped)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind == "O":
            # Series.map would infer a new type, and turn integers beside None into floats.
            cells = pd.Series(map(_escaped, safe.iloc[:, position]), safe.index, dtype=object)
            safe.isetitem(position, cells)
    return safe


def _escaped(cell: object) -> object:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe leads it."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + cell
    return cell
