"""Where pilots and data stand in a transmission, simulated or recorded."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_CONDITION_LOSS = 10  # how much worse than all the pilots their first rows may be conditioned


class Schedule(NamedTuple):
    """Pilots and a run of data, then later pilots and a run of data, again and again.

    A frame is a run of data with the pilots before it. Lengths are in samples, one a symbol.
    """

    pilot_length: int
    data_length: int | None  # None: one run, to the end
    repilot_length: int = 0
    start: int = 0  # the first pilot's sample

    def pilots_before(self, frame: int) -> int:
        return self.repilot_length if frame else self.pilot_length

    def data_start(self, frame: int) -> int:
        period = (self.data_length or 0) + self.repilot_length
        return self.start + self.pilot_length + frame * period

    def runs(self, end: int, most: int | None = None) -> Iterator[tuple[int, int]]:
        """The first and last-plus-one sample of each run of data that begins before sample `end`.

        The last run is cut short at `end`, or where `most` data symbols have been given in all.
        """
        first, left = self.data_start(0), most or end
        while first < end and left:
            count = min(self.data_length or end, end - first, left)
            yield first, first + count
            first, left = first + count + self.repilot_length, left - count


def separating_rows(pilots: np.ndarray, least: int) -> int:
    """`least`, doubled until that many of the first pilots separate the users nearly as all do."""
    if least >= len(pilots):
        return least
    rows, worst = least, _CONDITION_LOSS * np.linalg.cond(pilots)
    while rows < len(pilots) and np.linalg.cond(pilots[:rows]) > worst:
        rows *= 2
    return rows
