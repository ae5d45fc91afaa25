"""An array that stays in its file until a slice of it is asked for."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ...errors import InputError


class StoredArray(NamedTuple):
    """An array in a file. ``read(axis, start, stop)`` gives a slice along one axis."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int, int, int], np.ndarray]
    files: tuple[Path, ...]  # the last one holds samples
    time_first: bool = False  # whether the format itself says so
    notes: tuple[str, ...] = ()  # what was left out or filled in
    gaps: tuple[range, ...] = ()  # the rows that were not recorded, in order
    declared: Mapping[str, float] = MappingProxyType({})  # by its SigMF key, such as the rate

    @property
    def title(self) -> str:
        """For a plot: the name without its folders and markup, or nothing for an array."""
        return Path(self.name).name.replace("`", "") if self.files else ""

    def squeezed(self, ndim: int) -> "StoredArray":
        """Without axes of length one, as far as that leaves `ndim` axes."""
        shape = list(self.shape)
        while len(shape) > ndim and 1 in shape:
            shape.remove(1)
        return self if len(shape) == len(self.shape) else self.reshaped(tuple(shape))

    def reshaped(self, shape: tuple[int, ...]) -> "StoredArray":
        """In a shape that differs only in axes of length one."""
        new, old = ([a for a, n in enumerate(each) if n != 1] for each in (shape, self.shape))

        def read(axis: int, start: int, stop: int) -> np.ndarray:
            part = (old[new.index(axis)], start, stop) if axis in new else (0, 0, self.shape[0])
            return self.read(*part).reshape(*shape[:axis], stop - start, *shape[axis + 1 :])

        return self._replace(shape=shape, read=read)


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")


def chosen(path: Path, names: Collection[str], name: str | None, usual_name: str) -> str:
    """Which of a file's arrays is meant, where `name` is what followed the colon."""
    if name is not None and name in names:
        return name
    if name is None and len(names) == 1:
        return next(iter(names))
    matches = [each for each in names if each.casefold() == (name or usual_name).casefold()]
    if len(matches) == 1:
        return matches[0]
    if names and name is not None:
        raise InputError(f"{path} has no array {name!r}; it holds {', '.join(names)}")
    if not names:
        raise InputError(f"{path} holds no array of numbers")
    raise InputError(
        f"{path} holds {', '.join(names)}; say which is {usual_name!r} by writing {path}:NAME"
    )
