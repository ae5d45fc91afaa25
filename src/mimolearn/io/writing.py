"""Writing results so that a failure loses nothing and text stays text."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    path = Path(path)
    if path.exists() and not path.is_file():  # a device or a pipe must not be renamed over
        yield path
        return
    path = path.resolve()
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
    with replacing(path) as temporary:
        safe.to_csv(temporary, index=False, lineterminator="\n")
