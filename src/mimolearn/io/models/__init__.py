"""Saved receivers and localizers: a zip of JSON and .npy files, with no pickle."""

import io
import json
import zipfile
from importlib.metadata import version
from typing import Any

import numpy as np

from ...errors import InputError
from ..writing import PathLike, replacing
from .codec import Reader, Writer
from .localizers import LOCALIZER_PARTS, LOCALIZERS
from .receivers import RECEIVER_PARTS, RECEIVERS

FORMAT = "mimolearn model"
FORMAT_VERSION = 1
_INDEX = "model.json"
_MODELS = RECEIVERS | LOCALIZERS
_KINDS = _MODELS | RECEIVER_PARTS | LOCALIZER_PARTS


def save(model: Any, path: PathLike, *, metadata: dict[str, Any] | None = None) -> None:
    """Store a fitted receiver or localizer. An old file at `path` stays until the new one is whole.

    `metadata` is anything of your own that JSON can hold; `load_with_metadata` returns it.
    """
    name = type(model).__name__
    if name not in _MODELS or not _MODELS[name].holds(model):
        raise InputError(f"only mimolearn's own receivers and localizers can be saved, not {name}")
    if not {"antennas_", "centroid_"} & set(vars(model)):
        raise InputError(f"this {name} has not been fitted, so there is nothing to save")
    writer = Writer(_KINDS)
    tree = writer.record(model, "model")
    Reader(_KINDS, writer.arrays.__getitem__).value(tree, name, "model", {})  # it must load again
    index = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": version("mimolearn"),
        "metadata": metadata or {},
        "model": tree,
    }
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(_INDEX, json.dumps(index, indent=1))
        for entry, array in writer.arrays.items():
            with archive.open(entry, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. The file is validated, and no code in it is run."""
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
                f"{path} is truncated, damaged or not a saved model ({error})"
            ) from error
        except (
            ValueError,
            LookupError,
            TypeError,
            EOFError,
            OSError,
            MemoryError,
            RuntimeError,
        ) as error:
            raise InputError(f"{path} is not a valid saved model: {error}") from error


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
    if number != FORMAT_VERSION or not isinstance(index.get("metadata"), dict):
        raise InputError(f"its format version ({number!r}) or its metadata is malformed")
    model = Reader(_KINDS, array).value(index.get("model"), "|".join(_MODELS), "model", {})
    return model, index["metadata"]
