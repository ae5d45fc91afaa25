"""The separate random streams of one trial."""

from dataclasses import dataclass, field
from enum import IntEnum
from numbers import Real
from typing import Any

import numpy as np

from .._checks import RandomSource, whole_number


class Stream(IntEnum):
    CHANNEL = 0
    SYMBOLS = 1
    NOISE = 2
    BIAS = 3
    RECEIVER = 4
    CANDIDATES = 5
    INTERFERER = 6
    TRANSMITTERS = 7


def root_seed(rng: RandomSource) -> int:
    """The integer that reproduces a run. A Generator is advanced, and None takes fresh entropy."""
    if isinstance(rng, Real | str):
        return whole_number(rng, "rng", least=0)
    return int(np.random.default_rng(rng).integers(2**63))


@dataclass(frozen=True)
class Streams:
    seed: int
    trial: int
    draw: Any = field(default=None, compare=False)  # of the channel, where one has been chosen

    def key(self, stream: Stream) -> int:
        """A 64-bit seed, which is also a key for the kernels' counter-based generator."""
        sequence = np.random.SeedSequence(self.seed, spawn_key=(self.trial, stream.value))
        return int(sequence.generate_state(1, np.uint64)[0])

    def generator(self, stream: Stream) -> np.random.Generator:
        return np.random.default_rng(self.key(stream))
