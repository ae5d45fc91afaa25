"""Checking TOML values, and bringing each to one spelling."""

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, get_args, get_origin

from ..errors import InputError
from ..spelling import spelling, suggestion

Check = Callable[[Any, str], Any]  # takes a value and its key; returns the value in normal form
REQUIRED: Any = inspect.Parameter.empty


class Field(NamedTuple):
    check: Check
    default: Any = None


@contextmanager
def within(place: str) -> Iterator[None]:
    """Lead an InputError's message with the place where it arose."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error


def number(value: Any, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise InputError(f"{key} must be a number, got {value!r}")
    if isinstance(value, int) and abs(value) > 1e300:
        raise InputError(f"{key} is too large")
    return float(value) + 0.0  # -0.0 is 0.0


def integer(value: Any, key: str) -> int:
    if not number(value, key).is_integer():
        raise InputError(f"{key} must be an integer, got {value!r}")
    return int(value)


def bits(value: Any, key: str) -> float:
    if value != math.inf and not 1 <= integer(value, key) <= 16:
        raise InputError(f"{key} must be from 1 to 16, or inf for no quantizing, got {value!r}")
    return value if value == math.inf else int(value)


def flag(value: Any, key: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{key} must be true or false, without quotes, got {value!r}")
    return value


def text(value: Any, key: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{key} must be text in quotes, and not empty, got {value!r}")
    return value.strip()


def choice(*options: str) -> Check:
    def check(value: Any, key: str) -> str:
        if found := spelling(str(value), options):
            return found
        raise InputError(f"unknown {key} {value!r}; {suggestion(str(value), options)}")

    return check


def list_of(each: Check) -> Check:
    """A single value counts as a list of one."""

    def check(value: Any, key: str) -> list[Any]:
        values = list(value) if isinstance(value, list | tuple | range) else [value]
        if not values:
            raise InputError(f"{key} is an empty list")
        return [each(item, key) for item in values]

    return check


def as_given(value: Any, key: str) -> Any:
    return value


_BY_TYPE: dict[type, Check] = {int: integer, float: number, bool: flag}


def fields_of(function: Callable[..., Any], *left_out: str) -> dict[str, Field]:
    """A field for each argument that TOML can spell, with its type and default."""
    fields = {}
    for name, parameter in inspect.signature(function).parameters.items():
        kind = parameter.annotation
        if get_origin(kind) is not Literal and len(get_args(kind)) == 2:  # X | None
            kind = get_args(kind)[0]
        check = _BY_TYPE.get(kind)
        if get_origin(kind) is Literal:
            check = choice(*get_args(kind))
        if check and name not in left_out:
            fields[name] = Field(check, parameter.default)
    return fields


def respelt(table: Any, known: Collection[str]) -> dict[str, Any]:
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


def checked_table(
    table: Any, fields: Mapping[str, Field], homes: Mapping[str, str]
) -> dict[str, Any]:
    """Every field's value or default. `homes` says where keys of other tables belong."""
    values = respelt(table, fields)
    for key, value in values.items():
        if key not in fields:
            hint = suggestion(key, fields)
            if moved := spelling(key, homes):
                hint = f"it belongs {homes[moved]}" + (f", or {hint}" if "?" in hint else "")
            kind = "table" if isinstance(value, Mapping) else "key"
            raise InputError(f"unknown {kind} {key!r}; {hint}")
    checked = {}
    for key, (check, default) in fields.items():
        if key not in values and default is REQUIRED:
            raise InputError(f"{key} is missing")
        if isinstance(values.get(key), list) and check in (number, integer, bits):
            raise InputError(f"{key} takes one number here; lists to sweep go in [sweep]")
        value = values.get(key, default)
        checked[key] = None if value is None else check(value, key)
    return checked
