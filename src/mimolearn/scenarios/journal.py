"""Finished trials on disk.

Each run appends to a file of its own, so runs at the same time need no lock, on a network drive
either. A line carries a checksum that covers the scenario's id: one that is torn, damaged or from
another scenario is passed over, and its trial is run again.
"""

import json
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.writing import replacing
from ..simulation.experiment import Counts
from ..simulation.runner import Finished
from .scenario import Scenario

FORMAT = 1


class Journal:
    """The folder ``ser-ID`` in `out`, which holds one scenario's record and trials."""

    def __init__(self, scenario: Scenario, out: Path) -> None:
        self.folder = out / f"ser-{scenario.id}"
        self._id = scenario.id.encode()
        self._own = self.folder / f"trials-{uuid.uuid4().hex[:12]}.log"
        self._record = {
            "format": FORMAT,
            "id": scenario.id,
            "channels_file": scenario.file and str(scenario.file),
        } | scenario.record
        path = self.folder / "scenario.json"
        if path.exists():
            self._check_record(path)
        else:
            with replacing(path) as temporary:
                temporary.write_text(json.dumps(self._record, indent=1) + "\n", encoding="utf-8")

    def read(self) -> Iterator[Finished]:
        for path in sorted(self.folder.glob("trials-*.log")):
            with path.open("rb") as file:
                for line in file:
                    checksum, _, content = line.rstrip().partition(b" ")
                    if checksum == self._checksum(content):
                        setting, receiver, snr_db, trial, *counts = json.loads(content)
                        arrays = Counts(*(np.array(each, np.int64) for each in counts))
                        yield Finished(setting, receiver, float(snr_db), trial, arrays)

    def append(self, finished: list[Finished]) -> None:
        with self._own.open("ab") as file:
            for each in finished:
                values = [*each[:4], *(counts.tolist() for counts in each.counts)]
                content = json.dumps(values, separators=(",", ":")).encode()
                file.write(self._checksum(content) + b" " + content + b"\n")

    def _checksum(self, content: bytes) -> bytes:
        return b"%08x" % zlib.crc32(self._id + content)

    def _check_record(self, path: Path) -> None:
        try:
            stored = json.loads(path.read_bytes())
            found = stored["format"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged; delete it, and the run resumes") from error
        if found != FORMAT:
            raise InputError(f"{path} has format {found}, but this version reads format {FORMAT}")
        if any(stored.get(key) != self._record[key] for key in ("id", "seed", "scenario")):
            raise InputError(f"{path} describes another scenario; move that folder away")
