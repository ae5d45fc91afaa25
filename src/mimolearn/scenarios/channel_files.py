"""A scenario's measured channels or impulse responses, which count by their content."""

import hashlib
from pathlib import Path

import numpy as np

from .._checks import as_complex, as_real
from ..catalogue import Part
from ..errors import InputError
from ..io.recordings.arrays import read_arrays, read_npy
from ..simulation.memory import checked_total, memory_limit
from .tables import within

_COPIES = 4  # of the gains, while a channel scales them


def read_channel_file(path: Path, part: Part) -> tuple[dict[str, np.ndarray], str]:
    """The arrays that the part takes, by its arguments' names, and their digest."""
    if not path.is_file():
        raise InputError(f"[channel]: the file {path} does not exist")
    arrays = _read_responses(path) if part.takes("gains") else {"vectors": _read_vectors(path)}
    digest = hashlib.sha256()
    for array in arrays.values():
        digest.update(repr(array.shape).encode())
        digest.update(array.data)
    return arrays, digest.hexdigest()


def _read_responses(path: Path) -> dict[str, np.ndarray]:
    names = ("gains", "delays_s")
    stored = read_arrays(path, names, max_bytes=memory_limit() // _COPIES)
    if missing := [name for name in names if name not in stored]:
        raise InputError(
            f"{path} does not hold impulse responses: it lacks {' and '.join(missing)}"
        )
    with within(str(path)):
        gains = as_complex(stored["gains"], "gains")
        return {"gains": gains, "delays_s": as_real(stored["delays_s"], "delays_s")}


def _read_vectors(path: Path) -> np.ndarray:
    vectors = read_npy(path)
    if vectors.dtype.kind != "c":
        raise InputError(
            f"{path} must hold complex channel vectors, not {vectors.dtype.name} values"
        )
    if vectors.ndim != 2 or not vectors.size:
        raise InputError(f"{path} must have shape (measurements, antennas), got {vectors.shape}")
    checked_total({f"the channels in {path}": 48 * vectors.size}, memory_limit())
    return np.array(vectors, "<c16", order="C")  # a copy, so that the digest stays true
