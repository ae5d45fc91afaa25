"""Reading a table from whichever kind of file holds it."""

import os
import re
from pathlib import Path

from ...errors import InputError
from ..writing import PathLike
from .matlab import read_matlab_table
from .parquet import read_parquet_table
from .table import Expected, Table
from .text import read_text_table
from .workbooks import read_sheet

_OTHER_FORMATS = {".json", ".jsonl", ".xls", ".xlsb", ".ods", ".npy", ".npz", ".h5", ".pkl", ".zip"}


def split_part(name: PathLike) -> tuple[Path, str | None]:
    """``survey.xlsx:Hall 2`` as the file, and the sheet or variables to read from it."""
    match = re.fullmatch(r"(.*\.(?:xlsx|xlsm|mat)):(.+)", str(name), re.IGNORECASE)
    if match is None or os.path.exists(name):
        return Path(name), None
    return Path(match[1]), match[2]


def read_table(name: PathLike, expected: Expected) -> Table:
    """Read a table in the format that its suffix names, by default as text.

    In text and in sheets, the header is the row that holds the most names for which `expected` is
    true; what is above it is ignored. If the first row is data, columns are called 1, 2, 3.
    """
    path, part = split_part(name)
    path.stat()  # one message for an absent file, whichever library would open it
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return read_sheet(path, part, expected)
    if suffix in (".parquet", ".pq"):
        return read_parquet_table(path)
    if suffix == ".mat":
        return read_matlab_table(path, part, expected)
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{path}: {suffix} files are not read; save the survey as CSV, TSV, xlsx, Parquet or "
            ".mat, with one row a scan and one column an antenna"
        )
    return read_text_table(path, expected)
