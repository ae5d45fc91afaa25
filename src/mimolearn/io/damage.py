"""Refusing damaged and oversized files in one line that names them."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError
from .writing import PathLike


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[None]:
    """Blame the file for what the block raises: parsers raise almost any kind on damaged bytes."""
    try:
        yield
    except (InputError, ImportError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{path} cannot be read as {kind}: {cause}") from error


def check_limit(path: PathLike, size: int, limit: int, unit: str = "bytes when expanded") -> None:
    if size > limit:
        raise InputError(f"{path} has more than the limit of {limit:,} {unit}")
