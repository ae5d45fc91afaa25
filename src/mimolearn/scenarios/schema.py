"""The tables and keys of a scenario, and its normal form: defaults filled in, one spelling."""

import math
from collections.abc import Collection, Mapping
from functools import cache
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator, WrapValidator

from .. import catalogue
from ..catalogue import Part
from ..errors import InputError
from ..hardware import FrontEnd
from ..modulation import MODULATIONS, named_constellation
from ..narrowband import pilots
from ..narrowband.uplink import PILOT_LENGTH, Uplink
from ..simulation import Entry, simulate
from ..simulation.interference import Interferer
from ..simulation.parts import PER_USER_RANGES
from ..spelling import spelling, suggestion
from . import tables as t
from .tables import Fields, Integer, Listed, Model, Number, Table, fields_of, model_of, within

FORMAT = 1
IDEAL = "ideal"  # in place of an amplifier or a front end
DIGEST = "sha256:"  # leads what a saved scenario has in place of a file of pilots
_PAPER_SIZES: Fields = {"antennas": (Integer, 256), "users": (Integer, 10)}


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
}


ENTRY: Fields = fields_of(Entry) | {
    "name": (str, None),
    "front_end": (Any, None),
    "pilots": (Pilots, None),
    "pilot_modulation": (_modulation("pilot_modulation"), None),
}
_STOPPING = ("trials", "min_trials", "target_errors", "target_width")
_FRONT_END = fields_of(FrontEnd) | {"bits": (MixedBits, math.inf)}
_OWN_FRONT_END = model_of({key: (kind, None) for key, (kind, _) in _FRONT_END.items()})
_FRAMES: Fields = {"position_bins": (Bins, None), "pilots": (Pilots, pilots.RANDOM)}
_INTERFERER = model_of(fields_of(Interferer))
_PLAIN = {
    "transmitters": model_of(dict.fromkeys(PER_USER_RANGES, (PerUser, 0.0))),
    "front_end": model_of(_FRONT_END),
    "frames": model_of(fields_of(Uplink.experiment) | _FRAMES),
    "stopping": model_of({key: fields_of(simulate)[key] for key in _STOPPING}),
    "sweep": model_of({key: (Listed[each.kind], None) for key, each in SWEEPABLE.items()}),  # type: ignore[name-defined]
}
_TOP: Fields = {
    "format": (Integer, FORMAT),
    "title": (str, None),
    "seed": (Integer, 1),
    "modulation": (_modulation("modulation"), "16qam"),
    "dtype": (t.choice(("complex64", "complex128"), "dtype"), "complex128"),
    "sampling": (t.choice(("auto", "uniform"), "sampling"), "auto"),
    "plot": (Listed[t.choice(("ser", "ber", "rate", "nmse"), "plot")], ["ser"]),  # type: ignore[misc]
}
_DOCUMENT = model_of(
    _TOP
    | dict.fromkeys(("amplifier", "channel", "receivers", *_PLAIN), (Any, {}))
    | {"interferer": (Any, [])}
)


def parts_for(table: str) -> tuple[Part, ...]:
    """The parts that a table can name as its type."""
    lists = {"amplifier": catalogue.AMPLIFIERS, "channel": catalogue.CHANNELS}
    return lists.get(table, catalogue.RECEIVERS)


def part_fields(table: str, part: Part) -> Fields:
    """A part's keys: its constructor's plain arguments, and a key for each thing that it needs."""
    fields = fields_of(part.cls)
    if table == "channel":
        fields |= {k: size for k, size in _PAPER_SIZES.items() if ... in fields.get(k, ())}
    if part.takes("vectors"):
        fields |= {"file": (str, ...), "antennas": (Integer, None)}
    if part.takes("channel"):
        fields["informed"] = (bool, False)
    if part.takes("adc"):
        fields["use_adc"] = (bool, True)
    return fields


@cache
def _part_model(table: str, part: Part) -> Model:
    shared = ENTRY if table == "receivers" else {}
    return model_of({"type": (str, ...)} | part_fields(table, part) | shared)


def normal_form(document: Mapping[str, Any]) -> Table:
    """Two documents that mean the same have equal normal forms."""
    # First, since a later format's keys would only confuse.
    found = t.validated(_DOCUMENT, {"format": t.respelt(document, _TOP).get("format")})["format"]
    if found != FORMAT:
        raise InputError(f"format is {found}, but this version reads format {FORMAT}")
    given = _checked(document, _DOCUMENT)
    form = dict(given)
    for name, model in _PLAIN.items():
        with within(f"[{name}]"):
            form[name] = _checked(given[name] or {}, model)
    if form["frames"]["pilot_length"] is None and form["frames"]["pilots"] in pilots.NAMES:
        form["frames"]["pilot_length"] = PILOT_LENGTH
    with within("[[interferer]]"):
        others = (
            given["interferer"] if isinstance(given["interferer"], list) else [given["interferer"]]
        )
        form["interferer"] = [_checked(each, _INTERFERER) for each in others]
    with within("[channel]"):
        form["channel"] = _part("channel", {"type": "ray"} | t.respelt(given["channel"], ["type"]))
    with within("[amplifier]"):
        amplifiers = _listed(given["amplifier"]) or [{"type": IDEAL}]
        form["amplifier"] = [_part("amplifier", each) for each in amplifiers]
    form["receivers"] = _receivers(_listed(given["receivers"]))
    form["sweep"] = {key: values for key, values in form["sweep"].items() if values}
    with within("[sweep]"):
        _check_sweep(form, given)
    return form


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given] if given else []


def _checked(table: Any, model: Model) -> Table:
    return t.validated(model, _known(table, model.model_fields))


def _known(table: Any, keys: Collection[str]) -> Table:
    """The table in its usual spelling; an error with a hint if it has another key."""
    values = t.respelt(table, keys)
    for key, value in values.items():
        if key not in keys:
            hint = suggestion(key, keys)
            if home := _home(key):
                hint = f"it belongs {home}" + (f", or {hint}" if "?" in hint else "")
            kind = "table" if isinstance(value, Mapping) else "key"
            raise InputError(f"unknown {kind} {key!r}; {hint}")
    return values


def _home(key: str) -> str | None:
    """Where a key belongs."""
    for name, model in _PLAIN.items():
        if spelling(key, ["snr_db"] if name == "sweep" else model.model_fields):
            return f"in [{name}]"
    if spelling(key, _INTERFERER.model_fields):
        return "in [[interferer]]"
    for name, header in (("channel", "[{}]"), ("amplifier", "[{}]"), ("receivers", "[[{}]]")):
        parts = parts_for(name)
        owners = [p.name for p in parts if spelling(key, _part_model(name, p).model_fields)]
        if owners and not spelling(key, ["type"]):
            types = f" with type {' or '.join(owners)}" if len(owners) < len(parts) else ""
            return f"in {header.format(name)}{types}"
    return "at the top, before the first table" if spelling(key, _TOP) else None


def _part(name: str, table: Any) -> Table:
    """A table whose `type` decides its other keys."""
    values, parts = t.respelt(table, ["type"]), parts_for(name)
    choices = (*parts, Part(IDEAL, "")) if name == "amplifier" else parts
    if "type" not in values:
        keys = dict.fromkeys(key for part in parts for key in _part_model(name, part).model_fields)
        _known(values, keys)  # a misspelt `type` is the likelier cause
        raise InputError(f"type is missing; choose from {', '.join(p.name for p in choices)}")
    part = catalogue.find(choices, str(values["type"]), "type")
    values["type"] = part.name
    return _checked(values, _part_model(name, part)) if part.path else _known(values, ["type"])


def _receivers(given: list[Any]) -> list[Table]:
    if not given:
        raise InputError("there is no receiver: add a [[receivers]] table with a type")
    entries: list[Table] = []
    for position, table in enumerate(given, 1):
        with within(f"[[receivers]] number {position}"):
            entry = _part("receivers", table)
            told = ", true channel" if entry.get("informed") else ""
            entry["name"] = " ".join((entry["name"] or entry["type"] + told).split())
            if any(entry["name"] == other["name"] for other in entries):
                raise InputError(f"the name {entry['name']!r} is taken; give it another name")
            if told or catalogue.find(catalogue.RECEIVERS, entry["type"], "type").takes("truth"):
                entry |= {key: entry[key] or 0 for key in ("pilot_length", "repilot_length")}
            if isinstance(entry["front_end"], str):
                entry["front_end"] = t.chosen([IDEAL], entry["front_end"], "front_end")
            elif entry["front_end"] is not None:
                with within("front_end"):
                    own = _checked(entry["front_end"], _OWN_FRONT_END)
                entry["front_end"] = {key: own[key] for key in own if own[key] is not None}
        entries.append(entry)
    return entries


def _check_sweep(form: Table, given: Table) -> None:
    if "snr_db" not in form["sweep"]:
        raise InputError("snr_db is missing; give one value or a list")
    for key, values in form["sweep"].items():
        if len(set(values)) < len(values):
            raise InputError(f"{key} lists a value twice")
        if home := SWEEPABLE[key].table:
            if any(key in t.respelt(table, [key]) for table in _listed(given[home])):
                raise InputError(f"{key} is also set in [{home}]; remove one of the two")
            if not any(key in table for table in _listed(form[home])):
                kind = _listed(form[home])[0]["type"]
                raise InputError(f"{key} cannot be swept, since the {kind} {home} has none")
