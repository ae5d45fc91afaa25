"""Where the decisions go: arrays in memory, and files that are written block by block."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.recordings.arrays import npy_writer
from ..io.writing import PathLike, check_outputs
from ..modulation import Constellation
from .source import Block, Source


def checked_paths(inputs: list[Path], **outputs: PathLike | None) -> dict[str, Path]:
    """The outputs that were given, by argument, once it is clear that each can be written."""
    paths = {key: checked_path(path, key) for key, path in outputs.items() if path is not None}
    check_outputs(inputs, paths)
    for key, path in paths.items():
        if key not in ("plot", "save") and path.suffix.lower() != ".npy":
            raise InputError(f"`{key}` {path} must end in .npy")
    return paths


def checked_path(path: PathLike, argument: str) -> Path:
    try:
        return Path(path)
    except TypeError:
        raise InputError(f"`{argument}` must be a path, got {type(path).__name__}") from None


@contextmanager
def npy_outputs(
    paths: dict[str, Path], source: Source, qam: Constellation
) -> Iterator[Callable[[Block], None]]:
    """Yield a function that appends a block to each file. They appear only if all goes well."""
    shape = (source.rows, source.users)
    per_bit = (*shape, qam.bits_per_symbol)
    kinds: dict[str, tuple[tuple[int, ...], type, Callable[[Block], np.ndarray]]] = {
        "out": (shape, np.int64, lambda block: block.indices),
        "symbols": (shape, np.complex64, lambda block: block.symbols),
        "bits": (per_bit, np.uint8, lambda block: qam.bits(block.indices)),
        "llr": (per_bit, np.float32, lambda block: block.llr),
    }
    with ExitStack() as stack:
        writers = [
            (stack.enter_context(npy_writer(paths[key], size, dtype)), pick)
            for key, (size, dtype, pick) in kinds.items()
            if key in paths
        ]

        def write(block: Block) -> None:
            for append, pick in writers:
                append(pick(block))

        yield write


class Arrays:
    """All the blocks' decisions, in the types of the .npy outputs."""

    def __init__(self, rows: int, users: int, qam: Constellation) -> None:
        self.indices = np.empty((rows, users), np.int64)
        self.symbols = np.empty((rows, users), np.complex64)
        self.llr = np.empty((rows, users, qam.bits_per_symbol), np.float32)
        self._filled = 0

    def add(self, block: Block) -> None:
        rows = slice(self._filled, self._filled + len(block.indices))
        self.indices[rows], self.symbols[rows] = block.indices, block.symbols
        self.llr[rows], self._filled = block.llr, rows.stop
