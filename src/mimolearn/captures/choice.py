"""The receiver that `detect` runs: one named in the catalogue, the caller's, or a saved one."""

import copy
from pathlib import Path
from typing import Any

from .. import catalogue
from ..errors import InputError
from ..modulation import Constellation
from ..spelling import spelling

AUTO = "auto"


def usable(parts: tuple[catalogue.Part, ...]) -> list[catalogue.Part]:
    """A capture comes without the true channel and amplifiers that some receivers need."""
    return [part for part in parts if not part.takes("truth")]


def is_name(receiver: Any) -> bool:
    return receiver is None or isinstance(receiver, str)


def is_auto(receiver: Any) -> bool:
    return receiver is None or (isinstance(receiver, str) and bool(spelling(receiver, [AUTO])))


def is_fitted(receiver: Any) -> bool:
    return hasattr(receiver, "antennas_")


def takes_frames(receiver: Any) -> bool:
    """Whether it is an OFDM receiver, which carries its grid and needs no fitting."""
    return hasattr(receiver, "receive")


def named(parts: tuple[catalogue.Part, ...], name: str, *arguments: Any) -> Any:
    """The receiver of that name, made from `arguments`."""
    if spelling(name, [part.name for part in parts if part.takes("truth")]):
        raise InputError(f"`receiver` {name} needs the true channel, which a capture does not give")
    return catalogue.find(usable(parts), name, "`receiver`").cls(*arguments)


def check_adc_bits(receiver: Any, name: str) -> None:
    """Refuse `adc_bits` for a receiver that would ignore it, or that has converters already."""
    if not hasattr(receiver, "with_adc"):
        raise InputError(f"`receiver` {name} makes no use of `adc_bits`")
    if is_fitted(receiver) or receiver.adc is not None:
        raise InputError("`adc_bits` cannot change a `receiver` that is fitted or has its own adc")


def saved(path: Path, constellation: Constellation | None) -> Any:
    from ..io.models import load

    model = load(path)
    if not (hasattr(model, "constellation") and (is_fitted(model) or takes_frames(model))):
        raise InputError(f"{path} holds a {type(model).__name__}, not a fitted receiver")
    return for_constellation(model, constellation, str(path))


def copied(receiver: Any, constellation: Constellation | None) -> Any:
    """A copy of the caller's receiver, which detection may change."""
    if not hasattr(receiver, "constellation"):
        raise InputError(
            "`receiver` must be a name, or a receiver such as MMSE(qam(16)), "
            f"not {getattr(receiver, '__name__', type(receiver).__name__)}"
        )
    return copy.deepcopy(for_constellation(receiver, constellation, "`receiver`"))


def for_constellation(given: Any, constellation: Constellation | None, name: str) -> Any:
    """Pass on a receiver or a grid, unless `constellation` contradicts its own."""
    if constellation and constellation.order != given.constellation.order:
        raise InputError(f"{name} is for {given.constellation.name}; drop `constellation`")
    return given
