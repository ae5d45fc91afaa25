"""Checking one TOML table with pydantic, and saying what is wrong in the file's own terms."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from operator import or_
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from ..errors import InputError
from ..spelling import spelling, suggestion

Table = dict[str, Any]
Fields = dict[str, tuple[Any, Any]]  # each key's type and default, which is ... if it is required
Model = type[BaseModel]
T = TypeVar("T")

_WHOLE_FLOAT = BeforeValidator(lambda x: int(x) if isinstance(x, float) and x.is_integer() else x)
_ONE_AS_LIST = BeforeValidator(lambda x: list(x) if isinstance(x, list | tuple | range) else [x])
# The bound keeps out NaN, and adding zero turns -0.0 into 0.0.
Number = Annotated[float, Field(ge=float("-inf")), AfterValidator(lambda x: x + 0.0)]
Integer = Annotated[int, Field(gt=-(10**300), lt=10**300), _WHOLE_FLOAT]
Listed = Annotated[list[T], Field(min_length=1), _ONE_AS_LIST]
Pair = Annotated[Listed[Number], Field(max_length=2), AfterValidator(lambda x: [*x, 0.0][:2])]

_IN_TOML: dict[Any, Any] = {
    int: Integer,
    float: Number,
    bool: bool,
    str: str,
    tuple[complex, ...]: Listed[Pair],
    tuple[tuple[complex, ...], ...]: Listed[Listed[Pair]],
    # As tuples, so that the parts that take them can be cached.
    Sequence[int]: Annotated[Listed[Integer], AfterValidator(tuple)],
    Sequence[float]: Annotated[Listed[Number], AfterValidator(tuple)],
}
_COMPLAINTS = {  # by pydantic's type of error
    "missing": "is missing",
    "float_type": "must be a number, got {!r}",
    "greater_than_equal": "must be a number, got {!r}",
    "int_type": "must be an integer, got {!r}",
    "bool_type": "must be true or false, without quotes, got {!r}",
    "string_type": "must be text in quotes, got {!r}",
    "string_too_short": "must not be empty",
    "too_short": "is an empty list",
    "too_long": "must hold numbers or [real, imaginary] pairs, got {!r}",
}


def model_of(fields: Mapping[str, Any]) -> Model:
    """Strict, so that "2" is no number and 1 is not true."""
    config = pydantic.ConfigDict(strict=True, str_strip_whitespace=True, str_min_length=1)
    return pydantic.create_model("Table", __config__=config, **fields)


@contextmanager
def within(place: str) -> Iterator[None]:
    """Lead an InputError's message with the place where it arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def chosen(options: Collection[str], value: Any, key: str) -> str:
    if found := spelling(str(value), options):
        return found
    raise InputError(f"unknown {key} {value!r}; {suggestion(str(value), options)}")


def choice(options: Collection[str], key: str) -> Any:
    return Annotated[str, BeforeValidator(partial(chosen, options, key=key))]


def fields_of(function: Callable[..., Any]) -> Fields:
    """A field for each argument that TOML can spell."""
    fields: Fields = {}
    for name, argument in inspect.signature(function, eval_str=True).parameters.items():
        kind = argument.annotation
        if type(None) in get_args(kind):  # in TOML, None is a key that is left out
            kind = reduce(or_, (each for each in get_args(kind) if each is not type(None)))
        default = ... if argument.default is argument.empty else argument.default
        if get_origin(kind) is Literal:
            fields[name] = choice(get_args(kind), name), default
        elif kind in _IN_TOML:
            fields[name] = _IN_TOML[kind], default
    return fields


def respelt(table: Any, known: Collection[str]) -> Table:
    """The table with its known keys in their usual spelling."""
    if not isinstance(table, Mapping):
        raise InputError(f"expected one table of keys and values, got {table!r}")
    values = {}
    for written, value in table.items():
        key = spelling(str(written), known) or str(written)
        if key in values:
            raise InputError(f"{key} is given twice")
        values[key] = value
    return values


def validated(model: Model, values: Table) -> Table:
    """Every field's value or default."""
    try:
        return dict(model.model_validate({k: v for k, v in values.items() if v is not None}))
    except ValidationError as errors:
        error = errors.errors()[0]
    key, kind, value = str(error["loc"][0]), error["type"], error["input"]
    if kind == "value_error":  # from one of our own validators
        raise InputError(error["ctx"]["error"])
    complaint = _COMPLAINTS.get(kind, "is out of range")
    if kind in ("int_type", "float_type") and isinstance(value, str):
        complaint = "must be a number, without quotes, got {!r}"
    if kind in ("int_type", "float_type") and isinstance(value, list) and value is values[key]:
        complaint = "takes one number here; lists to sweep go in [sweep]"
    raise InputError(f"{key} {complaint.format(value)}")
