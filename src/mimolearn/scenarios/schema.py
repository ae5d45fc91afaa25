"""A scenario's normal form: defaults filled in, one spelling."""

from collections.abc import Collection, Mapping
from typing import Any

from .. import catalogue
from ..catalogue import Part
from ..errors import InputError
from ..narrowband import pilots
from ..narrowband.uplink import PILOT_LENGTH
from ..ofdm.trial import narrowband_only
from ..spelling import spelling, suggestion
from . import tables as t
from .keys import (
    DOCUMENT,
    FORMAT,
    GRID_FILE,
    IDEAL,
    INTERFERER,
    NARROWBAND_ONLY,
    NR_GRID,
    OFDM_PLAIN,
    OWN_FRONT_END,
    PLAIN,
    SWEEPABLE,
    TOP,
    part_fields,
    part_model,
    parts_for,
)
from .tables import Model, Table, within


def normal_form(document: Mapping[str, Any]) -> Table:
    """Two documents that mean the same have equal normal forms."""
    # First, since a later format's keys would only confuse.
    found = t.validated(DOCUMENT, {"format": t.respelt(document, TOP).get("format")})["format"]
    if found != FORMAT:
        raise InputError(f"format is {found}, but this version reads format {FORMAT}")
    given = _checked(document, DOCUMENT)
    form = dict(given)
    # A narrowband form has no such key, so its saved folders keep their ids.
    if is_ofdm := form.pop("grid") is not None:
        with within("[grid]"):
            form["grid"] = _grid(given["grid"])
        if "nmse" in form["plot"]:
            raise InputError("plot has nmse, which an OFDM sweep does not measure")
    for name, model in (OFDM_PLAIN if is_ofdm else PLAIN).items():
        with within(f"[{name}]"):
            if is_ofdm:
                _refuse_narrowband_keys(given[name] or {})
            form[name] = _checked(given[name] or {}, model)
    if form["frames"].get("pilots") in pilots.NAMES and form["frames"]["pilot_length"] is None:
        form["frames"]["pilot_length"] = PILOT_LENGTH
    with within("[[interferer]]"):
        others = (
            given["interferer"] if isinstance(given["interferer"], list) else [given["interferer"]]
        )
        form["interferer"] = [_checked(each, INTERFERER) for each in others]
    with within("[channel]"):
        usual = {"type": "multipath" if is_ofdm else "ray"}
        form["channel"] = _part("channel", usual | t.respelt(given["channel"], ["type"]), is_ofdm)
    with within("[amplifier]"):
        amplifiers = _listed(given["amplifier"]) or [{"type": IDEAL}]
        form["amplifier"] = [_part("amplifier", each, is_ofdm) for each in amplifiers]
    form["receivers"] = _receivers(_listed(given["receivers"]), is_ofdm)
    form["sweep"] = {key: values for key, values in form["sweep"].items() if values}
    with within("[sweep]"):
        _check_sweep(form, given)
    return form


def _grid(table: Any) -> Table:
    """A file, or the options of an NR slot."""
    if "file" not in (values := t.respelt(table, ["file"])):
        return _checked(values, NR_GRID)
    if others := [key for key in values if key != "file"]:
        raise InputError(f"a file holds the whole grid, so remove {others[0]} or file")
    return _checked(values, GRID_FILE)


def _refuse_narrowband_keys(table: Any) -> None:
    for key in t.respelt(table, NARROWBAND_ONLY):
        if key in NARROWBAND_ONLY:
            raise narrowband_only(key)


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given] if given else []


def _checked(table: Any, model: Model, is_ofdm: bool = False) -> Table:
    return t.validated(model, _known(table, model.model_fields, is_ofdm))


def _known(table: Any, keys: Collection[str], is_ofdm: bool = False) -> Table:
    """The table in its usual spelling; an error with a hint if it has another key."""
    values = t.respelt(table, keys)
    for key, value in values.items():
        if key not in keys:
            hint = suggestion(key, keys)
            if home := _home(key, is_ofdm):
                hint = f"it belongs {home}" + (f", or {hint}" if "?" in hint else "")
            kind = "table" if isinstance(value, Mapping) else "key"
            raise InputError(f"unknown {kind} {key!r}; {hint}")
    return values


def _home(key: str, is_ofdm: bool) -> str | None:
    """Where a key belongs."""
    for name, model in PLAIN.items():
        if spelling(key, ["snr_db"] if name == "sweep" else model.model_fields):
            return f"in [{name}]"
    if spelling(key, INTERFERER.model_fields):
        return "in [[interferer]]"
    for name, header in (("channel", "[{}]"), ("amplifier", "[{}]"), ("receivers", "[[{}]]")):
        parts = parts_for(name, is_ofdm)
        owners = [p.name for p in parts if spelling(key, part_model(name, p, is_ofdm).model_fields)]
        if owners and not spelling(key, ["type"]):
            types = f" with type {' or '.join(owners)}" if len(owners) < len(parts) else ""
            return f"in {header.format(name)}{types}"
    if spelling(key, NR_GRID.model_fields):
        return "in [grid]"
    if spelling(key, OFDM_PLAIN["transmitters"].model_fields):
        return "in [transmitters], in a scenario with a [grid]"
    for part in catalogue.MULTIPATH_CHANNELS:
        if spelling(key, part_fields("channel", part)):
            return f"in [channel] with type {part.name}"
    return "at the top, before the first table" if spelling(key, TOP) else None


def _part(name: str, table: Any, is_ofdm: bool) -> Table:
    """A table whose `type` decides its other keys."""
    values, parts = t.respelt(table, ["type"]), parts_for(name, is_ofdm)
    choices = (*parts, Part(IDEAL, "")) if name == "amplifier" else parts
    names = ", ".join(part.name for part in choices)
    if "type" not in values:
        keys = dict.fromkeys(
            key for part in parts for key in part_model(name, part, is_ofdm).model_fields
        )
        _known(values, keys, is_ofdm)  # a misspelt `type` is the likelier cause
        raise InputError(f"type is missing; choose from {names}")
    others = _names(parts_for(name, not is_ofdm)) - _names(parts)
    if other := spelling(str(values["type"]), others):
        waveform = "narrowband uplinks, which have no" if is_ofdm else "OFDM, which needs a"
        raise InputError(f"type {other!r} is for {waveform} [grid]; choose from {names}")
    part = catalogue.find(choices, str(values["type"]), "type")
    values["type"] = part.name
    if not part.path:
        return _known(values, ["type"], is_ofdm)
    return _checked(values, part_model(name, part, is_ofdm), is_ofdm)


def _names(parts: tuple[Part, ...]) -> set[str]:
    return {name for part in parts for name in (part.name, *part.spellings)}


def _receivers(given: list[Any], is_ofdm: bool) -> list[Table]:
    if not given:
        raise InputError("there is no receiver: add a [[receivers]] table with a type")
    entries: list[Table] = []
    for position, table in enumerate(given, 1):
        with within(f"[[receivers]] number {position}"):
            if is_ofdm:
                _refuse_narrowband_keys(table)
            entry = _part("receivers", table, is_ofdm)
            told = ", true channel" if entry.get("informed") else ""
            entry["name"] = " ".join((entry["name"] or entry["type"] + told).split())
            if any(entry["name"] == other["name"] for other in entries):
                raise InputError(f"the name {entry['name']!r} is taken; give it another name")
            part = catalogue.find(parts_for("receivers", is_ofdm), entry["type"], "type")
            if not is_ofdm and (told or part.takes("truth")):
                entry |= {key: entry[key] or 0 for key in ("pilot_length", "repilot_length")}
            if isinstance(entry["front_end"], str):
                entry["front_end"] = t.chosen([IDEAL], entry["front_end"], "front_end")
            elif entry["front_end"] is not None:
                with within("front_end"):
                    own = _checked(entry["front_end"], OWN_FRONT_END)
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
            if not any(key in table for table in _listed(form.get(home))):
                if "grid" in form and key in NARROWBAND_ONLY:
                    raise narrowband_only(key)
                if home == "grid":
                    raise InputError(f"{key} can be swept only with the NR slots of a [grid]")
                kind = _listed(form[home])[0]["type"]
                raise InputError(f"{key} cannot be swept, since the {kind} {home} has none")
