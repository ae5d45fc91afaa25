"""``scenario.json``, which says what the trials in a folder are trials of."""

import json
import math
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..io.replacing import write_files
from .keys import SWEEPABLE
from .points import digest, numerics
from .schema import normal_form
from .tables import Table, within

FORMAT = 2


class Record(NamedTuple):
    """A folder's record in today's terms."""

    id: str
    numerics: int
    channels_sha256: str | None
    form: Table
    version: str


def new_record(form: Table, channels_sha256: str | None) -> Table:
    return {
        "version": version("mimolearn"),
        "numerics": numerics(form["receivers"]),
        "seed": form["seed"],
        "channels_sha256": channels_sha256,
        "scenario": _replaced(form, math.inf, "inf"),  # JSON has no infinity
    }


def record_id(record: Table) -> str:
    # Format 1 had no revision of the numerics, and took each version for a new one.
    revision = "numerics" if "numerics" in record else "version"
    deciding = (revision, "seed", "channels_sha256", "scenario")
    return digest({key: record[key] for key in deciding})[:12]


def write_record(path: Path, record: Table, channels_file: Path | None) -> None:
    file = channels_file and str(channels_file)
    stored = {"format": FORMAT, "id": record_id(record), "channels_file": file} | record
    write_files({path: json.dumps(stored, indent=1).encode() + b"\n"})


def read_record(path: Path) -> Record:
    try:
        stored = json.loads(path.read_bytes())
        readable = stored["format"] in range(1, FORMAT + 1)
        if readable and stored["id"] != record_id(stored):
            raise ValueError("its content does not give its id")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged; delete it, and the run resumes") from error
    if not readable:
        raise InputError(
            f"{path} has format {stored['format']}, but this version reads formats 1 to {FORMAT}"
        )
    with within(str(path)):
        form = _form_today(stored["scenario"], measured=bool(stored["channels_sha256"]))
    return Record(
        stored["id"],
        stored.get("numerics", 1),
        stored["channels_sha256"],
        form,
        str(stored.get("version")),
    )


def _form_today(saved: Table, *, measured: bool) -> Table:
    """Read a saved scenario as a document, so that it gains the keys that were added since."""
    document = {"sampling": "uniform"} | _replaced(saved, "inf", math.inf)  # all that format 1 had
    for key in document["sweep"]:  # a saved form also holds the defaults of its swept keys
        tables = document.get(SWEEPABLE[key].table, []) if key in SWEEPABLE else []
        for table in tables if isinstance(tables, list) else [tables]:
            table.pop(key, None)
    if measured:
        document["channel"]["file"] = "known by its digest"
    form = normal_form(document)
    del form["title"], form["plot"]
    form["channel"].pop("file", None)
    return form


def _replaced(value: Any, old: Any, new: Any) -> Any:
    """A copy of nested tables and lists with one value replaced, except as a receiver's name."""
    if isinstance(value, dict):
        return {k: v if k == "name" else _replaced(v, old, new) for k, v in value.items()}
    if isinstance(value, list):
        return [_replaced(each, old, new) for each in value]
    return new if value == old else value
