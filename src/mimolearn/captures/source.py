"""What `detect` needs from a waveform, and how a waveform reports to the user."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from tqdm import tqdm

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Block(NamedTuple):
    """Decisions on T consecutive rows of data."""

    indices: np.ndarray  # (T, K)
    symbols: np.ndarray  # (T, K)
    llr: np.ndarray  # (T, K, bits), log P(1)/P(0)
    lost: (
        np.ndarray
    )  # (T, K) uint8: not 0 where a decision cannot be trusted, as a key of `lock_advice`


class Source(Protocol):
    """A capture whose frames have been found, and the receiver that will detect them."""

    rows: int  # of data, in all the blocks together
    users: int
    frame_starts: np.ndarray  # each frame's first sample
    receiver: Any  # read after the last block
    lock_advice: dict[int, str]  # for each cause of lost lock, what happened or what to check

    def blocks(self) -> Iterator[Block]:
        """Detect the data in order, in bounded memory. It is called once."""

    def plot(self, evm: np.ndarray) -> "Figure":
        """What the receiver learned, given each user's EVM. It is called after the last block."""


@dataclass
class Log:
    """Keeps notes for the result, and shows them and progress bars only if the caller asked."""

    on_note: Callable[[str], object] | None = None
    progress: bool = False
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        self.notes.append(text)
        if self.on_note is not None:
            self.on_note(text)

    def bar(self, total: int, **options: Any) -> tqdm:
        # With disable=None, tqdm draws only on a terminal.
        return tqdm(total=total, leave=False, disable=None if self.progress else True, **options)
