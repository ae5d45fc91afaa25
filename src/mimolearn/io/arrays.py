"""Reading arrays from users' files."""

import numpy as np

from .writing import PathLike


def read_npy(path: PathLike) -> np.ndarray:
    """Map a .npy file into memory, read-only. Nothing in it is unpickled."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers ({error})") from error
