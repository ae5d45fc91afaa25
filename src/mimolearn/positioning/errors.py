"""scikit-learn's refusals as `InputError`, still of the types that its users catch."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from sklearn import exceptions

from .. import errors

_LONGEST_MESSAGE = 300  # characters: some of its messages go on to print the whole array


class NotFittedError(errors.NotFittedError, exceptions.NotFittedError):
    """A model was used before `fit`."""


class InputTypeError(errors.InputError, TypeError):
    """An argument is of a type that scikit-learn does not take."""


@contextmanager
def checking(argument: str) -> Iterator[None]:
    """Turn a library's refusal of `argument` into one line that names it."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = InputTypeError if isinstance(error, TypeError) else errors.InputError
        cause = textwrap.shorten(str(error), _LONGEST_MESSAGE, placeholder=" ...")
        raise kind(f"{argument} is not valid: {cause}") from error
