"""The kinds of file that are written: the names that suit each, and how to know an earlier one."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

_PLOTS = (".png", ".pdf", ".svg")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip", ".zst")
_TEXT = (".csv", ".tsv", ".tab", ".txt")
# Models and tables may have any suffix except one that promises a format that they do not have.
_FORMATS = {
    *(*_PLOTS, ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".eps", ".fig"),
    *(*_COMPRESSED, ".tar", ".tgz", ".7z"),
    *(*_TEXT, ".json", ".jsonl", ".geojson", ".toml", ".yaml", ".yml", ".xml", ".kml", ".gpx"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".doc", ".docx", ".html", ".md", ".tex", ".py"),
    *(".parquet", ".pq", ".feather", ".arrow", ".db", ".sqlite", ".shp", ".gpkg"),
    *(".npy", ".npz", ".mat", ".h5", ".hdf5", ".pkl", ".pickle", ".joblib", ".pt", ".onnx"),
    *(".sigmf", ".sigmf-meta", ".sigmf-data", ".sigmf-collection"),
}


class Kind(NamedTuple):
    """What an output holds."""

    name: str  # as in "holds something other than a model"
    suffixes: str  # as in "must end in .npy"
    suits: Callable[[Path], bool]  # whether the name promises this format, or none
    matches: Callable[[Path], bool]  # whether a file is of this kind; it may raise if not


def array(dtype: type) -> Kind:
    return Kind(
        f"an array of {np.dtype(dtype)}",
        ".npy",
        lambda path: path.suffix.lower() == ".npy",
        lambda path: np.lib.format.open_memmap(path, mode="r").dtype == dtype,
    )


def table(name: str, is_header: Callable[[list[str]], bool]) -> Kind:
    """A CSV or TSV file, perhaps compressed, that is known by its columns."""

    def suits(path: Path) -> bool:
        if path.suffix.lower() == ".zst" and not find_spec("zstandard"):
            return False
        return _table_suffix(path) not in _FORMATS.difference(_TEXT)

    suffixes = ".csv or .tsv, then perhaps .gz, .bz2, .xz or .zip"
    return Kind(name, suffixes, suits, lambda path: is_header(header(path)))


def header(path: Path) -> list[str]:
    """The columns of a table, without the apostrophe that `write_csv` may have put first."""
    import pandas as pd  # slow to import

    # Release 0.1.0 wrote commas under any name.
    rows = (pd.read_csv(path, sep=each, header=None, nrows=1, dtype=str) for each in ",\t")
    return [str(name).removeprefix("'") for name in max((row.iloc[0] for row in rows), key=len)]


def separator(path: Path) -> str:
    return "\t" if _table_suffix(path) in (".tsv", ".tab") else ","


def _table_suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def _starts_with(path: Path, start: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _is_model(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(40)
    # A zip names its first entry at byte 30, so a model that was cut short is known too.
    return start.startswith(b"PK") and start[30:] == b"model.json"


MODEL = Kind(
    "a saved model",
    ".model, or another suffix that names no other format",
    lambda path: path.suffix.lower() not in _FORMATS - {".npz", ".zip"},  # a zip of .npy files
    _is_model,
)
GEOJSON_START = '{"type": "FeatureCollection", "generator": "mimolearn"'
GEOJSON = Kind(
    "GeoJSON from mimolearn",
    ".geojson",
    lambda path: path.suffix.lower() == ".geojson",
    lambda path: _starts_with(path, GEOJSON_START.encode()),
)
PLOT = Kind(
    "a plot",
    f"one of {', '.join(_PLOTS)}",
    lambda path: path.suffix.lower() in _PLOTS,
    # It signs the metadata of all three formats, which tells a figure from a paper or a photo.
    lambda path: b"Matplotlib v" in path.read_bytes(),
)
