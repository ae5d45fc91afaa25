"""Asking a part, built in or a user's own, what it can do."""

from inspect import getattr_static
from typing import Any

import numpy as np


def offers(part: Any, capability: str) -> bool:
    """Whether the part's class has this method or property, or sets this flag.

    The class is asked because a wrapper that changes what a part does, and forwards all other
    attributes to it, must not pass on the part's promises as its own.
    """
    return bool(getattr(type(part), capability, False))


def acts_as(part: Any, cls: type, *methods: str) -> bool:
    """Whether neither a subclass nor the part itself replaces these methods of `cls`.

    A built-in part asks this of itself before it lets a kernel stand in for it.
    """
    return all(
        getattr_static(part, name, None) is getattr_static(cls, name, None) for name in methods
    )


def seeded(receiver: Any, rng: np.random.Generator) -> Any:
    """A trial's own copy of a receiver, drawing from `rng` unless it has a source already."""
    if offers(receiver, "seeded"):
        return receiver.seeded(rng)
    if getattr(receiver, "rng", 0) is None:  # all that the manual asks of a user's own receiver
        receiver.rng = rng
    return receiver
