"""The tables and keys of a scenario, and its normal form: defaults filled in, one spelling."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..channels import MeasuredChannel, RayChannel, RayleighChannel
from ..errors import InputError
from ..hardware import FrontEnd, Polynomial, Rapp, Saleh
from ..narrowband import receivers
from ..narrowband.uplink import Uplink
from ..simulation import simulate
from . import fields as f
from .fields import REQUIRED, Field, fields_of, within

Table = dict[str, Any]

FORMAT = 1
MODULATIONS = {"qpsk": 4, "4qam": 4, "16qam": 16, "64qam": 64, "256qam": 256}
AMPLIFIERS: Table = {"saleh": Saleh, "rapp": Rapp, "polynomial": Polynomial}
CHANNELS: Table = {"ray": RayChannel, "rayleigh": RayleighChannel, "measured": MeasuredChannel}
RECEIVERS: Table = {
    "zero_forcing": receivers.ZeroForcing,
    "mmse": receivers.MMSE,
    "trained_zf": receivers.TrainedZF,
    "natural_elm": receivers.NaturalELM,
    "sigmoid_elm": receivers.SigmoidELM,
    "online_elm": receivers.OnlineELM,
    "hardware_aware": receivers.HardwareAwareReceiver,
    "tracking": receivers.TrackingReceiver,
    "informed_lmmse": receivers.InformedLMMSE,
    "informed_ep": receivers.InformedEP,
}


class Sweepable(NamedTuple):
    table: str | None  # where its fixed value goes
    check: f.Check
    column: str
    label: str


# `bits` and `pilot_length` are already columns, and a receiver may keep its own of either.
SWEEPABLE = {
    "snr_db": Sweepable(None, f.number, "snr_db", "SNR (dB)"),
    "bits": Sweepable("front_end", f.bits, "swept_bits", "ADC bits"),
    "backoff_db": Sweepable("amplifier", f.number, "backoff_db", "Back-off (dB)"),
    "antennas": Sweepable("channel", f.integer, "antennas", "Antennas"),
    "users": Sweepable("channel", f.integer, "users", "Users"),
    "speed_kmh": Sweepable("channel", f.number, "speed_kmh", "Speed (km/h)"),
    "pilot_length": Sweepable("frames", f.integer, "swept_pilot_length", "Pilots"),
}


def _modulation(value: Any, key: str) -> str:
    name = f.choice(*MODULATIONS)(value, key)
    return "qpsk" if name == "4qam" else name


def _coefficient(value: Any, key: str) -> list[float]:
    pair = f.list_of(f.number)(value, key)
    if len(pair) > 2:
        raise InputError(f"each of {key} must be a number or [real, imaginary], got {value!r}")
    return [*pair, 0.0][:2]


def _bins(value: Any, key: str) -> Any:
    return (f.list_of(f.integer) if isinstance(value, list) else f.integer)(value, key)


def _receiver_fields(kind: str) -> dict[str, Field]:
    fields = fields_of(RECEIVERS[kind], *(["noise_var"] if kind == "zero_forcing" else []))
    if kind in ("zero_forcing", "mmse"):
        fields["informed"] = Field(f.flag, False)
    if kind in ("hardware_aware", "tracking"):
        fields["use_adc"] = Field(f.flag, True)
    return fields | ENTRY


ENTRY = {
    "name": Field(f.text),
    "front_end": Field(f.as_given),
    "pilot_length": Field(f.integer),
    "repilot_length": Field(f.integer),
    "pilot_modulation": Field(_modulation),
    "refine_length": Field(f.integer, 0),
    "update": Field(f.choice("partial_fit", "fit")),
}
_AMPLIFIER: Table = {"ideal": {}} | {kind: fields_of(each) for kind, each in AMPLIFIERS.items()}
_AMPLIFIER["polynomial"]["coefficients"] = Field(f.list_of(_coefficient), REQUIRED)
_SIZES = fields_of(RayChannel)
_CHANNEL = {
    "ray": _SIZES,
    "rayleigh": {key: _SIZES[key] for key in ("antennas", "users")},
    "measured": fields_of(MeasuredChannel)
    | {"users": _SIZES["users"], "file": Field(f.text, REQUIRED), "antennas": Field(f.integer)},
}
_RECEIVER = {kind: _receiver_fields(kind) for kind in RECEIVERS}
_FRONT_END = fields_of(FrontEnd) | {"bits": Field(f.bits, math.inf)}
_SIMULATE = fields_of(simulate) | fields_of(Uplink.experiment)
_PLAIN = {
    "front_end": _FRONT_END,
    "frames": {
        key: _SIMULATE[key] for key in ("pilot_length", "data_length", "frames", "repilot_length")
    }
    | {"position_bins": Field(_bins)},
    "stopping": {
        key: _SIMULATE[key] for key in ("trials", "min_trials", "target_errors", "target_width")
    },
    "sweep": {key: Field(f.list_of(each.check)) for key, each in SWEEPABLE.items()},
}
_TOP = {
    "format": Field(f.integer, FORMAT),
    "title": Field(f.text),
    "seed": Field(f.integer, 1),
    "modulation": Field(_modulation, "16qam"),
    "dtype": Field(f.choice("complex64", "complex128"), "complex128"),
}
_TABLES = ("amplifier", "channel", "receivers", *_PLAIN)
_HOMES = {key: "at the top, before the first table" for key in _TOP}
for _name, _kinds in (("receivers", _RECEIVER), ("amplifier", _AMPLIFIER), ("channel", _CHANNEL)):
    for _key in {key for fields in _kinds.values() for key in fields}:
        _owners = [kind for kind, fields in _kinds.items() if _key in fields]
        _types = f" with type {' or '.join(_owners)}" if len(_owners) < len(_kinds) else ""
        _HOMES[_key] = f"in {'[[receivers]]' if _name == 'receivers' else f'[{_name}]'}{_types}"
for _name, _fields in _PLAIN.items():
    _HOMES |= {key: f"in [{_name}]" for key in _fields if _name != "sweep" or key == "snr_db"}


def normal_form(document: Mapping[str, Any]) -> Table:
    """Two documents that mean the same have equal normal forms."""
    found = f.respelt(document, _TOP).get("format", FORMAT)
    if f.integer(found, "format") != FORMAT:
        raise InputError(f"format is {found}, but this version reads format {FORMAT}")
    top = f.checked_table(document, _TOP | dict.fromkeys(_TABLES, Field(f.as_given, {})), _HOMES)
    given = {name: top[name] or {} for name in _TABLES}
    for name, fields in _PLAIN.items():
        with within(f"[{name}]"):
            top[name] = f.checked_table(given[name], fields, _HOMES)
    with within("[channel]"):
        top["channel"] = _typed(given["channel"], _CHANNEL, "ray")
    with within("[amplifier]"):
        amplifiers = _listed(given["amplifier"]) or [{"type": "ideal"}]
        top["amplifier"] = [_typed(each, _AMPLIFIER) for each in amplifiers]
    top["receivers"] = _receivers(_listed(given["receivers"]))
    top["sweep"] = {key: values for key, values in top["sweep"].items() if values}
    with within("[sweep]"):
        _check_sweep(top, given)
    return top


def _listed(tables: Any) -> list[Any]:
    return tables if isinstance(tables, list) else [tables] if tables else []


def _typed(table: Any, kinds: Mapping[str, dict[str, Field]], default: Any = REQUIRED) -> Table:
    """A table whose `type` decides its other keys."""
    check, values = f.choice(*kinds), f.respelt(table, ["type"])
    if "type" not in values and default is REQUIRED:
        any_kind = {key: Field(f.as_given) for each in kinds.values() for key in ("type", *each)}
        f.checked_table(values, any_kind, _HOMES)  # a misspelt `type` is the likelier cause
        raise InputError(f"type is missing; choose from {', '.join(kinds)}")
    kind = check(values.get("type", default), "type")
    return f.checked_table(values, {"type": Field(check, kind)} | kinds[kind], _HOMES)


def _receivers(tables: list[Any]) -> list[Table]:
    if not tables:
        raise InputError("there is no receiver: add a [[receivers]] table with a type")
    entries: list[Table] = []
    for position, table in enumerate(tables, 1):
        with within(f"[[receivers]] number {position}"):
            entry = _typed(table, _RECEIVER)
            told = ", true channel" if entry.get("informed") else ""
            entry["name"] = " ".join((entry["name"] or entry["type"] + told).split())
            if any(entry["name"] == other["name"] for other in entries):
                raise InputError(f"the name {entry['name']!r} is taken; give it another name")
            if told or entry["type"].startswith("informed"):
                entry |= {key: entry[key] or 0 for key in ("pilot_length", "repilot_length")}
            if isinstance(entry["front_end"], str):
                entry["front_end"] = f.choice("ideal")(entry["front_end"], "front_end")
            elif entry["front_end"] is not None:
                with within("front_end"):
                    fields = {key: Field(field.check) for key, field in _FRONT_END.items()}
                    own = f.checked_table(entry["front_end"], fields, _HOMES)
                entry["front_end"] = {key: own[key] for key in own if own[key] is not None}
        entries.append(entry)
    return entries


def _check_sweep(top: Table, given: Table) -> None:
    if "snr_db" not in top["sweep"]:
        raise InputError("snr_db is missing; give one value or a list")
    for key, values in top["sweep"].items():
        if len(set(values)) < len(values):
            raise InputError(f"{key} lists a value twice")
        if home := SWEEPABLE[key].table:
            if any(key in f.respelt(table, [key]) for table in _listed(given[home])):
                raise InputError(f"{key} is also set in [{home}]; remove one of the two")
            if not any(key in table for table in _listed(top[home])):
                kind = _listed(top[home])[0]["type"]
                raise InputError(f"{key} cannot be swept, since the {kind} {home} has none")
