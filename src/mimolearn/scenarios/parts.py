"""From a scenario's tables to objects. What a part's constructor takes says what it is given."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import catalogue, ofdm
from .._checks import whole_number
from ..errors import InputError
from ..hardware import FrontEnd
from ..modulation import named_constellation
from ..narrowband.link import Truth
from ..narrowband.uplink import Uplink
from ..simulation import Entry
from ..simulation.interference import Interferer
from ..simulation.memory import Needs, receiver_needs
from ..simulation.parts import PER_USER_RANGES
from .keys import ENTRY, IDEAL, parts_for
from .ofdm_parts import MakeGrids, ofdm_receiver
from .tables import Table, within


def build_uplink(
    form: Table, make_channel: Callable[..., Any], make_grids: MakeGrids | None
) -> Uplink | ofdm.Uplink:
    """`form` comes from `setting_form`. With `make_grids`, the uplink is an OFDM one."""
    with within("[channel]"):
        channel = make_channel(**form["channel"])
    with within("[amplifier]"):
        amplifiers = [_amplifier(**each) for each in form["amplifier"]]
    with within("[front_end]"):
        front_end = _front_end(**form["front_end"])
    with within("[[interferer]]"):
        interferers = [Interferer(**each) for each in form["interferer"]]
    make: Callable[..., Uplink | ofdm.Uplink]
    if make_grids is None:
        make = partial(Uplink, constellation=named_constellation(form["modulation"]))
    else:
        make = partial(ofdm.Uplink, grid=make_grids(form, channel.users))
    uplink = make(
        channel=channel,
        amplifier=amplifiers if len(amplifiers) > 1 else amplifiers[0],
        front_end=front_end,
        interferer=interferers or None,
    )
    with within("[transmitters]"):
        return replace(
            uplink,
            **{k: v for k, v in form["transmitters"].items() if v != 0 or k not in PER_USER_RANGES},
        )


def build_channel(
    path: Path | None, arrays: Mapping[str, np.ndarray], type: str, **options: Any
) -> Any:
    """`arrays` are what the file at `path` holds, for a channel that takes them."""
    part = catalogue.find(parts_for("channel", is_ofdm=True), type, "type")
    if not arrays:
        return _maker(part, options)()
    with within(str(path)):
        if (antennas := options.pop("antennas", None)) is not None:
            whole_number(antennas, "antennas", most=arrays["vectors"].shape[1])
            arrays = {"vectors": arrays["vectors"][:, :antennas]}
        return _maker(part, options)(**arrays)


def build_entry(
    table: Table, uplink: Uplink | ofdm.Uplink, arrays: Mapping[str, np.ndarray]
) -> Entry:
    """`arrays` holds the files of pilots by their digests."""
    options = {key: value for key, value in table.items() if key not in ENTRY}
    grids = getattr(uplink, "grids", ())
    part = catalogue.find(parts_for("receivers", bool(grids)), options.pop("type"), "type")
    told = ["adc"] if options.pop("use_adc", False) else []
    front_end = None if table["front_end"] == IDEAL else _front_end(**table["front_end"])
    if grids:
        return Entry(
            ofdm_receiver(part, _maker(part, options), told, grids[0]), front_end=front_end
        )
    if options.pop("informed", False):
        told += [k for k in ("channel", "noise_var") if part.takes(k) and options.get(k) is None]
    make = partial(_maker(part, options), uplink.constellation)
    receiver = None
    if part.takes("truth"):
        told.append("truth")
    else:
        receiver = make()  # its options are checked now, not in the first trial
    pilots = table["pilot_modulation"]
    return Entry(
        _FromTruth(make, told, receiver) if told else receiver,
        front_end=front_end,
        pilot_constellation=named_constellation(pilots) if pilots else None,
        pilots=arrays.get(table["pilots"], table["pilots"]),
        **{k: table[k] for k in ENTRY.keys() - {"name", "front_end", "pilots", "pilot_modulation"}},
    )


@dataclass(frozen=True, eq=False)
class _FromTruth:
    """Makes a receiver that is `told` these parts of a trial's truth."""

    make: Callable[..., Any]
    told: list[str]
    untold: Any  # the same receiver without them, by which a sweep checks the memory beforehand

    def __call__(self, truth: Truth) -> Any:
        known = vars(truth) | {"truth": truth}
        return self.make(**{name: known[name] for name in self.told})

    def memory_need(self, antennas: int, users: int, rows: int, cause: str) -> Needs:
        return receiver_needs(self.untold, antennas, users, rows, cause)


def _maker(part: catalogue.Part, options: Table) -> Callable[..., Any]:
    """The part's class with its options bound. TOML writes a complex number as a pair."""
    for name, argument in inspect.signature(part.cls, eval_str=True).parameters.items():
        if argument.annotation == tuple[complex, ...] and isinstance(options[name], list):
            options = options | {name: tuple(complex(*pair) for pair in options[name])}
        if argument.annotation == tuple[tuple[complex, ...], ...]:
            options = options | {name: [[complex(*pair) for pair in row] for row in options[name]]}
    return partial(part.cls, **options)


def _amplifier(type: str, **options: Any) -> Any:
    if type == IDEAL:
        return None
    return _maker(catalogue.find(catalogue.AMPLIFIERS, type, "type"), options)()


def _front_end(bits: Any, load: float | None, bias: float) -> FrontEnd | None:
    if isinstance(bits, list):
        if math.inf in bits:
            raise InputError("a list of bits must hold integers from 1 to 16, not inf")
        bits = tuple(bits)
    front_end = FrontEnd(None if bits == math.inf else bits, load, bias)
    return front_end if bits != math.inf or bias else None
