"""Refusing damaged and oversized files in one line that names them."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError
from .writing import PathLike

_CAUSE_CHARACTERS = 500


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[None]:
    """Blame the file for what the block raises: parsers raise almost any kind on damaged bytes."""
    try:
        yield
    except (InputError, ImportError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        raise InputError(f"{path} cannot be read as {kind}: {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    """One short line. A parser may quote any amount of a damaged file."""
    return str(error).partition("\n")[0][:_CAUSE_CHARACTERS] or type(error).__name__


def check_limit(path: PathLike, size: int, limit: int, unit: str = "bytes when expanded") -> None:
    if size > limit:
        raise InputError(f"{path} has more than the limit of {limit:,} {unit}")
