"""Where the decisions go: arrays in memory, and files that are written block by block."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io import kinds
from ..io.replacing import replacing_all
from ..io.writing import PathLike, check_outputs
from ..modulation import Constellation
from .source import Block, Source

_DTYPES = {"out": np.int64, "symbols": np.complex64, "bits": np.uint8, "llr": np.float32}
_KINDS = {key: kinds.array(dtype) for key, dtype in _DTYPES.items()}
_KINDS |= {"plot": kinds.PLOT, "save": kinds.MODEL}


def checked_paths(inputs: list[Path], **outputs: PathLike | None) -> dict[str, Path]:
    """The outputs that were given, by argument, once it is clear that each can be written."""
    paths = {key: checked_path(path, key) for key, path in outputs.items() if path is not None}
    check_outputs(inputs, **{key: (path, _KINDS[key]) for key, path in paths.items()})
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
    contents: dict[str, tuple[tuple[int, ...], Callable[[Block], np.ndarray]]] = {
        "out": (shape, lambda block: block.indices),
        "symbols": (shape, lambda block: block.symbols),
        "bits": (per_bit, lambda block: qam.bits(block.indices)),
        "llr": (per_bit, lambda block: block.llr),
    }
    paths = {key: path for key, path in paths.items() if key in contents}
    with replacing_all(paths.values()) as drafts, ExitStack() as stack:
        files = {key: stack.enter_context(drafts[path].open("wb")) for key, path in paths.items()}
        for key, file in files.items():
            descr, size = np.dtype(_DTYPES[key]).str, tuple(map(int, contents[key][0]))
            header = {"descr": descr, "fortran_order": False, "shape": size}
            np.lib.format.write_array_header_1_0(file, header)

        def write(block: Block) -> None:
            for key, file in files.items():
                file.write(contents[key][1](block).astype(_DTYPES[key], copy=False).tobytes())

        yield write


class Arrays:
    """All the blocks' decisions, in the types of the .npy outputs."""

    def __init__(self, rows: int, users: int, qam: Constellation) -> None:
        self.indices = np.empty((rows, users), np.int64)
        self.symbols = np.empty((rows, users), np.complex64)
        self.llr = np.empty((rows, users, qam.bits_per_symbol), np.float32)
        self.lost = np.empty((rows, users), bool)
        self._filled = 0

    def add(self, block: Block) -> None:
        rows = slice(self._filled, self._filled + len(block.indices))
        self.indices[rows], self.symbols[rows] = block.indices, block.symbols
        self.llr[rows], self.lost[rows], self._filled = block.llr, block.lost, rows.stop
