"""The tables of a scenario and their keys, for either waveform."""

import math
from functools import cache
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator, WrapValidator

from .. import catalogue, ofdm
from ..catalogue import Part
from ..errors import InputError
from ..hardware import FrontEnd
from ..modulation import MODULATIONS, named_constellation
from ..narrowband import pilots
from ..narrowband.uplink import Uplink
from ..simulation import Entry, simulate
from ..simulation.interference import Interferer
from ..simulation.parts import PER_USER_RANGES
from ..spelling import spelling, suggestion
from . import tables as t
from .tables import Fields, Integer, Listed, Model, Number, fields_of, model_of

FORMAT = 1
IDEAL = "ideal"  # in place of an amplifier or a front end
DIGEST = "sha256:"  # leads what a saved scenario has in place of a file of pilots or a grid
_PAPER_SIZES: Fields = {"antennas": (Integer, 256), "users": (Integer, 10)}
_NR_SIZES: Fields = {"antennas": (Integer, 64), "users": (Integer, 8)}


def _bits(value: Any, as_integer: Any) -> float:
    if value != math.inf and not 1 <= as_integer(value) <= 16:
        raise InputError(f"bits must be from 1 to 16, or inf for no quantizing, got {value!r}")
    return value if value == math.inf else int(value)


def _one_or_list(value: Any, as_list: Any) -> Any:
    return as_list(value) if isinstance(value, list | tuple | range) else as_list(value)[0]


def _pilots(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"pilots must be a name or a .npy file, in quotes, got {value!r}")
    if value.lower().endswith(".npy") or value.startswith(DIGEST):
        return value
    if name := spelling(value, pilots.NAMES):
        return name
    raise InputError(
        f"unknown pilots {value!r}; {suggestion(value, pilots.NAMES)} (or a .npy file)"
    )


def _modulation(key: str) -> Any:
    check = PlainValidator(lambda name: MODULATIONS[named_constellation(str(name), key).order])
    return Annotated[str, check]


Bits = Annotated[Integer, WrapValidator(_bits)]
MixedBits = Annotated[Listed[Bits], WrapValidator(_one_or_list)]
Bins = Annotated[Listed[Integer], WrapValidator(_one_or_list)]
PerUser = Annotated[Listed[Number], WrapValidator(_one_or_list)]
Pilots = Annotated[str, PlainValidator(_pilots)]


class Sweepable(NamedTuple):
    table: str | None  # where its fixed value goes
    kind: Any
    column: str
    label: str


# `bits` and `pilot_length` are already columns, and a receiver may keep its own of either.
# Saved trials number their settings in this order, so a new key must leave it as it is.
SWEEPABLE = {
    "snr_db": Sweepable(None, Number, "snr_db", "SNR (dB)"),
    "bits": Sweepable("front_end", Bits, "swept_bits", "ADC bits"),
    "backoff_db": Sweepable("amplifier", Number, "backoff_db", "Back-off (dB)"),
    "antennas": Sweepable("channel", Integer, "antennas", "Antennas"),
    "users": Sweepable("channel", Integer, "users", "Users"),
    "speed_kmh": Sweepable("channel", Number, "speed_kmh", "Speed (km/h)"),
    "pilot_length": Sweepable("frames", Integer, "swept_pilot_length", "Pilots"),
    "delay_spread_s": Sweepable("channel", Number, "delay_spread_s", "Delay spread (s)"),
    "prbs": Sweepable("grid", Integer, "prbs", "Resource blocks"),
}


ENTRY: Fields = fields_of(Entry) | {
    "name": (str, None),
    "front_end": (Any, None),
    "pilots": (Pilots, None),
    "pilot_modulation": (_modulation("pilot_modulation"), None),
}
_STOPPING = ("trials", "min_trials", "target_errors", "target_width")
_FRONT_END = fields_of(FrontEnd) | {"bits": (MixedBits, math.inf)}
OWN_FRONT_END = model_of({key: (kind, None) for key, (kind, _) in _FRONT_END.items()})
_FRAMES: Fields = {"position_bins": (Bins, None), "pilots": (Pilots, pilots.RANDOM)}
INTERFERER = model_of(fields_of(Interferer))
_TRANSMITTERS: Fields = dict.fromkeys(PER_USER_RANGES, (PerUser, 0.0))
PLAIN = {
    "transmitters": model_of(_TRANSMITTERS),
    "front_end": model_of(_FRONT_END),
    "frames": model_of(fields_of(Uplink.experiment) | _FRAMES),
    "stopping": model_of({key: fields_of(simulate)[key] for key in _STOPPING}),
    "sweep": model_of({key: (Listed[each.kind], None) for key, each in SWEEPABLE.items()}),  # type: ignore[name-defined]
}
OFDM_PLAIN = PLAIN | {
    "transmitters": model_of(_TRANSMITTERS | {"oversampling": (Integer, ofdm.Uplink.oversampling)}),
    "frames": model_of(fields_of(ofdm.Uplink.experiment)),
}
# An NR slot's users are the channel's.
NR_GRID = model_of({key: each for key, each in fields_of(ofdm.nr_grid).items() if key != "users"})
GRID_FILE = model_of({"file": (str, ...)})
OFDM_ENTRY: Fields = {key: ENTRY[key] for key in ("name", "front_end")}
NARROWBAND_ONLY = {*ENTRY, *PLAIN["frames"].model_fields} - {*OFDM_ENTRY, "frames"}
TOP: Fields = {
    "format": (Integer, FORMAT),
    "title": (str, None),
    "seed": (Integer, 1),
    "modulation": (_modulation("modulation"), "16qam"),
    "dtype": (t.choice(("complex64", "complex128"), "dtype"), "complex128"),
    "sampling": (t.choice(("auto", "uniform"), "sampling"), "auto"),
    "plot": (Listed[t.choice(("ser", "ber", "rate", "nmse"), "plot")], ["ser"]),  # type: ignore[misc]
}
DOCUMENT = model_of(
    TOP
    | dict.fromkeys(("amplifier", "channel", "receivers", *PLAIN), (Any, {}))
    | {"interferer": (Any, []), "grid": (Any, None)}
)


def parts_for(table: str, is_ofdm: bool = False) -> tuple[Part, ...]:
    """The parts that a table can name as its type."""
    if table == "amplifier":
        return catalogue.AMPLIFIERS
    if table == "channel":
        return catalogue.CHANNELS + (catalogue.MULTIPATH_CHANNELS if is_ofdm else ())
    return catalogue.OFDM_RECEIVERS if is_ofdm else catalogue.RECEIVERS


def part_fields(table: str, part: Part, is_ofdm: bool = False) -> Fields:
    """A part's keys: its constructor's plain arguments, and a key for each thing that it needs."""
    fields = fields_of(part.cls)
    if table == "channel":
        sizes = _NR_SIZES if is_ofdm else _PAPER_SIZES
        fields |= {key: size for key, size in sizes.items() if ... in fields.get(key, ())}
    if part.takes("gains"):
        fields["file"] = (str, ...)
    if part.takes("vectors"):
        fields |= {"file": (str, ...), "antennas": (Integer, None)}
    if part.takes("channel"):
        fields["informed"] = (bool, False)
    if part.takes("adc"):
        fields["use_adc"] = (bool, True)
    return fields


@cache
def part_model(table: str, part: Part, is_ofdm: bool) -> Model:
    shared = (OFDM_ENTRY if is_ofdm else ENTRY) if table == "receivers" else {}
    return model_of({"type": (str, ...)} | part_fields(table, part, is_ofdm) | shared)
