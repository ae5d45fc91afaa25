"""Importing the libraries of optional extras."""

import importlib
from types import ModuleType

from ..errors import InputError


class MissingExtraError(ImportError, InputError):
    """The job needs a library that is not installed."""


def optional(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {error.name}, from the "{extra}" extra: '
            f'in mimolearn\'s folder, run pip install ".[{extra}]"'
        ) from error
