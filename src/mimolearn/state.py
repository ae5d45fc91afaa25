"""How a class declares what `save` stores of it. The same declaration checks a file on loading.

    @saved(adc=Maybe(ADC), gain_=Number(float, above=0), weights_=Array(float, 2 * ANTENNAS, USERS))
    class Combiner(Receiver): ...

Each keyword names a public attribute and says what it holds: `bool`, `int`, `float`, `str`, another
class with this decorator, or one of the declarations below. A class inherits its base's fields;
None drops one. Loading sets those attributes on a bare object, without calling the constructor.
Three optional methods cover the rest:

``has_state(self)``
    False while there is nothing to save, as before `fit`.
``to_saved(self)``
    A dict of the fields that are not attributes.
``from_saved(cls, fields, sizes)``
    A classmethod that builds the object from checked fields, usually with `assembled`. It rebuilds
    what is derived, and uses `require` and `sizes` to check what a declaration cannot say.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, TypeVar

from .errors import InputError

Fields = dict[str, Any]
T = TypeVar("T")
LARGEST = 1e150  # no fitted value is near this, and squares overflow soon after it
UNITLESS = 1e6  # `most` for values on a scale of 1, such as those of unit-power symbols


@dataclass(frozen=True)
class Size:
    """A length, such as ``2 * USERS + 1``, or a field that holds one.

    It is at least 1, and agrees throughout a model. A `local` one may be 0, and agrees only among
    one object's own fields.
    """

    name: str
    local: bool = False
    factor: int = 1
    extra: int = 0

    def __rmul__(self, factor: int) -> "Size":
        return replace(self, factor=factor * self.factor, extra=factor * self.extra)

    def __add__(self, extra: int) -> "Size":
        return replace(self, extra=self.extra + extra)


ANTENNAS = Size("antennas")
LIVE_ANTENNAS = Size("live antennas")  # those that gave a signal in training
USERS = Size("users")
POINTS = Size("constellation points")
COORDINATES = Size("coordinates")
FLOORS = Size("floors")
ROWS = Size("rows", local=True)


class Array:
    """An array of `dtype`, or of any numbers or text if that is None.

    Each axis is a `Size` or an integer; ``...`` alone allows any shape. `least` and `above` bound
    real values, and `most` bounds magnitudes.
    """

    def __init__(
        self,
        dtype: Any,
        *shape: Any,
        finite: bool = True,
        least: float = -math.inf,
        above: float = -math.inf,
        most: float = LARGEST,
    ) -> None:
        self.dtype, self.shape, self.finite = dtype, shape, finite
        self.least, self.above, self.most = least, above, most


@dataclass(frozen=True)
class Number:
    """A finite `int` or `float` in a range."""

    kind: type
    _: KW_ONLY
    least: float = -math.inf
    above: float = -math.inf
    most: float = math.inf


class Choice:
    """One of these strings."""

    def __init__(self, *options: str) -> None:
        self.options = options


class OneOf:
    """An object of one of several saved classes. The keywords are their names in a file."""

    def __init__(self, **classes: type) -> None:
        self.classes = classes


@dataclass(frozen=True)
class Maybe:
    """`value`, or None."""

    value: Any


@dataclass(frozen=True)
class ListOf:
    item: Any


@dataclass(frozen=True)
class DictOf:
    """A dict whose keys are strings."""

    item: Any


class Setting:
    """A number, bool or string that the class checks when it uses it."""


class Seed(Setting):
    """A source of randomness. A generator is stored as a seed drawn from a copy of it."""


def saved(**fields: Any) -> Callable[[type[T]], type[T]]:
    """Declare the fields that `save` stores of a class, beside those of its base."""
    for name in fields:
        if name.startswith("_") or name == "kind":
            raise TypeError(f"a saved field needs a public name other than 'kind', got {name!r}")

    def declare(cls: Any) -> Any:
        merged = getattr(cls, "saved_fields", {}) | fields
        cls.saved_fields = {name: field for name, field in merged.items() if field is not None}
        return cls

    return declare


class Sizes:
    """The sizes that a file has shown so far, as one of its objects sees them."""

    def __init__(self, outer: "Sizes | None" = None) -> None:
        self._shared: dict[str, int] = outer._shared if outer else {}
        self._local: dict[str, int] = {}

    def __getitem__(self, size: Size) -> int:
        return size.factor * (self._local if size.local else self._shared)[size.name] + size.extra

    def agree(self, size: Size, length: int, what: str) -> None:
        """Refuse a `length` of `what` that contradicts `size`. The first one sets it."""
        known = self._local if size.local else self._shared
        count = known.setdefault(size.name, (length - size.extra) // size.factor)
        require(
            self[size] == length and count >= (0 if size.local else 1),
            f"a size of {what}, {length}, does not fit the model's {size.name}",
        )


def assembled(cls: Any, fields: Fields) -> Any:
    """An object with these attributes, without the work that its constructor would do."""
    if issubclass(cls, tuple):
        return cls(**fields)
    made = cls.__new__(cls)
    vars(made).update(fields)
    return made


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise InputError(fault)
