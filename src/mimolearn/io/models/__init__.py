"""Saved receivers and localizers: a zip of JSON and .npy files, with no pickle."""

import io
import json
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ... import catalogue
from ...errors import InputError
from ...state import Sizes
from ..damage import cause_of
from ..kinds import MODEL
from ..replacing import replacing
from ..writing import PathLike, check_outputs
from .codec import decode, encode, kind_of
from .format1 import as_format_2

FORMAT = "mimolearn model"
FORMAT_VERSION = 2
_INDEX = "model.json"


def save(model: Any, path: PathLike, *, metadata: dict[str, Any] | None = None) -> None:
    """Store a fitted receiver or localizer. An old model stays until the new one is whole.

    A file of another kind at `path` is refused, as is a suffix such as .csv that names one.
    `metadata` is anything of your own that JSON can hold; `load_with_metadata` returns it.

    Examples
    --------
    >>> import mimolearn as ml
    >>> receiver = ml.ZeroForcing(ml.qam(4), channel=[[1, 0], [0, 1j]])
    >>> ml.save(receiver, "zf.model")
    >>> ml.load("zf.model").detect([[1 + 1j, 1 - 1j]]).tolist()
    [[0, 3]]
    """
    cls, name = type(model), type(model).__name__
    # The names are compared first, so that saving a receiver does not import the localizers.
    parts = catalogue.models().items()
    kind = next((kind for kind, part in parts if part.class_name == name and part.cls is cls), None)
    if kind is None:
        raise InputError(
            f"only mimolearn's own receivers and localizers can be saved, and none that knows one "
            f"slot's truth; not {name}"
        )
    if hasattr(model, "has_state") and not model.has_state():
        raise InputError(f"this {name} has not been fitted, so there is nothing to save")
    arrays: dict[str, np.ndarray] = {}
    fields = encode(model, cls, "model", arrays)
    decode(fields, cls, "model", arrays.__getitem__, Sizes())  # it must load again
    index = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": version("mimolearn"),
        "metadata": _checked_metadata(metadata or {}),
        "model": {"kind": kind, **fields},
    }
    check_outputs([], path=(Path(path), MODEL))
    with replacing(Path(path)) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_INDEX, json.dumps(index, indent=1))
        for entry, array in arrays.items():
            with archive.open(entry, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


def _checked_metadata(metadata: Any) -> dict[str, Any]:
    if not isinstance(metadata, dict):
        raise InputError(f"metadata must be a dict, got {type(metadata).__name__}")
    try:
        json.dumps(metadata)
    except (TypeError, ValueError) as error:
        raise InputError(f"metadata must hold only what JSON can: {error}") from None
    return metadata


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. The file is validated, and no code in it is run.

    Examples
    --------
    >>> import mimolearn as ml
    >>> receiver = ml.ZeroForcing(ml.qam(4), channel=[[1, 0], [0, 1j]])
    >>> ml.save(receiver, "zf.model")
    >>> ml.load("zf.model").detect([[1 + 1j, 1 - 1j]]).tolist()
    [[0, 3]]
    """
    return load_with_metadata(path)[0]


def load_with_metadata(path: PathLike) -> tuple[Any, dict[str, Any]]:
    """The model, and the metadata that was saved with it."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive)
        except _NewerFormat as error:
            raise InputError(f"{path} {error}") from None
        except zipfile.BadZipFile as error:
            raise InputError(
                f"{path} is truncated, damaged or not a saved model ({cause_of(error)})"
            ) from error
        except Exception as error:  # parsers raise almost any kind on damaged bytes
            raise InputError(f"{path} is not a valid saved model: {cause_of(error)}") from error


class _NewerFormat(Exception):
    pass


def _read(archive: zipfile.ZipFile) -> tuple[Any, dict[str, Any]]:
    def content(entry: str) -> bytes:
        if entry not in archive.namelist():
            raise InputError(f"it holds no {entry}")
        # Entries are stored as they are, so a file cannot ask for more memory than its own size.
        if archive.getinfo(entry).compress_type != zipfile.ZIP_STORED:
            raise InputError(f"{entry} is compressed, which save never does")
        return archive.read(entry)

    def array(entry: str) -> np.ndarray:
        return np.lib.format.read_array(io.BytesIO(content(entry)), allow_pickle=False)

    index = json.loads(content(_INDEX))
    if not isinstance(index, dict) or index.get("format") != FORMAT:
        raise InputError(f"its {_INDEX} is of another format")
    number = index.get("format_version")
    if isinstance(number, int) and number > FORMAT_VERSION:
        raise _NewerFormat(
            f"has format version {number}, from a newer mimolearn ({index.get('written_by')}); "
            f"this one reads up to version {FORMAT_VERSION}, so upgrade it"
        )
    if number not in (1, FORMAT_VERSION) or not isinstance(index.get("metadata"), dict):
        raise InputError(f"its format version ({number!r}) or its metadata is malformed")
    stored = as_format_2(index.get("model")) if number == 1 else index.get("model")
    parts = catalogue.models()
    cls = parts[kind_of(stored, parts, "model")].cls
    return decode(stored, cls, "model", array, Sizes()), index["metadata"]
