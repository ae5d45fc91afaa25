"""Finished trials on disk.

Each run appends to a file of its own, so runs at the same time need no lock, on a network drive
either. A line carries a checksum that covers its folder's id: one that is torn, damaged or from
another folder is passed over, and its trial is run again.
"""

import json
import math
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..simulation.experiment import Counts
from ..simulation.runner import Finished, tallies_of
from ..simulation.sampling import Choice
from .points import Point, point_keys
from .records import Record, read_record, write_record
from .scenario import Scenario


class Journal:
    """A scenario's folder ``ser-ID`` in `out`, and the other folders there whose trials may fit."""

    def __init__(self, scenario: Scenario, out: Path) -> None:
        self._scenario, self._others = scenario, {}
        for path in sorted(out.glob("ser-*/scenario.json")):
            with suppress(InputError, OSError):  # only its own folder's damage stops a run
                self._others[path.parent] = read_record(path)
        # An earlier version may have given the same scenario another id.
        same = {each: record for each, record in self._others.items() if self._describes(record)}
        current = (each for each, record in same.items() if not self._is_outdated(record))
        # Trials of other numerics cannot be added to, but a finished result stays readable.
        finished = (each for each, record in same.items() if self._is_finished(each, record))
        self.folder = next(chain(current, finished), out / f"ser-{scenario.id}")
        path = self.folder / "scenario.json"
        if not path.exists():
            write_record(path, scenario.record, scenario.file)
        self._others.pop(self.folder, None)
        record = read_record(path)
        if not self._describes(record):
            raise InputError(f"{path} describes another scenario; move that folder away")
        self.id, self.saved_by = record.id, record.version if self._is_outdated(record) else None
        self._log = self.folder / f"trials-{uuid.uuid4().hex[:12]}.log"

    def gather(self) -> list[Finished]:
        """The scenario's finished trials. Other folders' are copied, so that each stands alone."""
        own = {each[:4]: each for each in _trials(self.folder, self.id)}
        others = () if self.saved_by else self._reusable()
        copied = {each[:4]: each for each in others if each[:4] not in own}
        if copied:
            self.append(list(copied.values()))
        return [*own.values(), *copied.values()]

    def append(self, finished: list[Finished]) -> None:
        with self._log.open("ab") as file:
            for each in finished:
                counts = each.counts
                measures = [_number(counts.rate), _number(counts.nmse)]
                values = [*each[:4], *(n.tolist() for n in counts[:3]), *measures, counts.choice]
                if counts.quality is not None:
                    values.append([list(map(_number, row)) for row in counts.quality])
                content = json.dumps(values, separators=(",", ":")).encode()
                file.write(_checksum(self.id, content) + b" " + content + b"\n")

    def _describes(self, record: Record) -> bool:
        scenario = self._scenario
        return (record.channels_sha256, record.form) == (scenario.channels_sha256, scenario.form)

    def _is_outdated(self, record: Record) -> bool:
        return bool(record.numerics != self._scenario.record["numerics"])

    def _is_finished(self, folder: Path, record: Record) -> bool:
        tallies = tallies_of(
            self._scenario.settings, self._scenario.rule, _trials(folder, record.id)
        )
        return all(tally.done for tally in tallies.values())

    def _reusable(self) -> Iterator[Finished]:
        """The other folders' trials, as trials of this scenario's points that have their key."""
        scenario = self._scenario
        points: defaultdict[str, list[Point]] = defaultdict(list)
        revision = scenario.record["numerics"]
        for point, key in point_keys(scenario.form, scenario.channels_sha256, revision).items():
            points[key].append(point)
        for folder, record in self._others.items():
            keys = point_keys(record.form, record.channels_sha256, record.numerics)
            ours = {theirs: points[key] for theirs, key in keys.items() if key in points}
            if ours:
                with suppress(OSError):  # it may be another user's, or just have been deleted
                    for each in _trials(folder, record.id):
                        if each.trial < scenario.rule.trials:
                            yield from (Finished(*p, *each[3:]) for p in ours.get(each[:3], ()))


def _number(value: float) -> float | None:
    """JSON has no NaN."""
    return None if math.isnan(value) else float(value)


def _trials(folder: Path, folder_id: str) -> Iterator[Finished]:
    for path in sorted(folder.glob("trials-*.log")):
        with path.open("rb") as file:
            for line in file:
                checksum, _, content = line.rstrip().partition(b" ")
                if checksum == _checksum(folder_id, content):
                    setting, receiver, snr_db, trial, *counts = json.loads(content)
                    yield Finished(setting, receiver, float(snr_db), trial, _counts(*counts))


def _counts(
    errors: list[int],
    bit_errors: list[int],
    by_position: list[int],
    rate: float | None = None,  # format 1 ends before this
    nmse: float | None = None,
    choice: Sequence[Any] = (),
    quality: list[list[float | None]] | None = None,
) -> Counts:
    return Counts(
        np.array(errors, np.int64),
        np.array(bit_errors, np.int64),
        np.array(by_position, np.int64),
        math.nan if rate is None else rate,
        math.nan if nmse is None else nmse,
        Choice(*choice),
        None if quality is None else np.array(quality, float),
    )


def _checksum(folder_id: str, content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(folder_id.encode() + content)
