"""A scenario's measured amplifiers, which count by their fitted values and not by their files."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .. import catalogue
from ..errors import InputError
from ..io.recordings.arrays import read_arrays
from ..io.writing import PathLike
from ..simulation.memory import memory_limit
from ..spelling import suggestion
from .tables import Table, fields_of, model_of, respelt, validated, within

_COPIES = 16  # of a record that its fit holds at once, at most


def with_fitted_amplifiers(document: Mapping[str, Any], folder: PathLike) -> Table:
    """The document, with each amplifier that names a `file` spelled out as its fit to that file."""
    document = respelt(document, ["amplifier"])
    with within("[amplifier]"):
        if isinstance(given := document.get("amplifier"), list):
            document["amplifier"] = [_fitted(each, folder) for each in given]
        elif given:
            document["amplifier"] = _fitted(given, folder)
    return document


def _fitted(table: Any, folder: PathLike) -> Table:
    table = respelt(table, ["type", "file"])
    if "file" not in table:
        return table
    # Only these keep the measurement's drive, which a file's units would otherwise leave open.
    parts = [part for part in catalogue.AMPLIFIERS if part.takes("input_rms")]
    part = catalogue.find(parts, str(table.pop("type", "")), "type for a file")
    fields = fields_of(part.cls.fit) | {"file": (str, ...)}
    table = respelt(table, fields)
    for key in table:
        if key not in fields:
            raise InputError(f"unknown key {key!r} beside file; {suggestion(key, fields)}")
    options = validated(model_of(fields), table)
    path = Path(folder, os.path.expanduser(options.pop("file")))
    records = read_arrays(path, ("x", "y"), max_bytes=memory_limit() // _COPIES)
    if len(records) < 2:
        raise InputError(f"{path} must hold the amplifier's input as x and its output as y")
    with within(str(path)):
        values = asdict(part.cls.fit(**records, **options))
    values["coefficients"] = [[[c.real, c.imag] for c in tap] for tap in values["coefficients"]]
    if "backoff_db" not in table:  # so that it can be swept
        del values["backoff_db"]
    return {"type": part.name} | values
