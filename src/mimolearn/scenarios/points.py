"""The points of a scenario's sweep, and the key under which each one's trials can be reused."""

import hashlib
import json
from itertools import product
from typing import Any

from .keys import IDEAL, SWEEPABLE
from .tables import Table

Point = tuple[int, str, float]  # the setting's number, the receiver's name and the SNR

# When a change alters a seed's counts, give it a revision above all of these: for one receiver, or
# as NUMERICS if it is to another part or to a trial. Trials from before are then run again.
NUMERICS = 4
RECEIVER_NUMERICS: dict[str, int] = {}


def numerics(receivers: list[Table]) -> int:
    """The last revision that changed the counts of any of these."""
    return max(NUMERICS, *(RECEIVER_NUMERICS.get(each["type"], 0) for each in receivers))


def grid(form: Table) -> list[Table]:
    """Each combination of the swept values, SNR aside."""
    swept = {key: values for key, values in form["sweep"].items() if key != "snr_db"}
    return [dict(zip(swept, values, strict=True)) for values in product(*swept.values())]


def setting_form(form: Table, swept: Table) -> Table:
    """The parts and frames at one combination, with each receiver's front end spelled out."""

    def filled(name: str, table: Table) -> Table:
        own = {key: swept[key] for key in swept if SWEEPABLE[key].table == name and key in table}
        return table | own

    front_end = filled("front_end", form["front_end"])
    receivers = [
        each if each["front_end"] == IDEAL
        else each | {"front_end": front_end | (each["front_end"] or {})}
        for each in form["receivers"]
    ]  # fmt: skip
    kept = {key: form[key] for key in form if key not in ("format", "stopping", "sweep")}
    return (
        kept
        | {name: filled(name, form[name]) for name in ("channel", "frames", "grid") if name in form}
        | {
            "amplifier": [filled("amplifier", each) for each in form["amplifier"]],
            "front_end": front_end,
            "receivers": receivers,
        }
    )


def point_keys(form: Table, channels_sha256: str | None, revision: int) -> dict[Point, str]:
    """A digest of all that decides each point's trials, and of nothing else.

    Points whose counts have changed since that `revision` of the numerics are left out.
    """
    keys = {}
    for number, swept in enumerate(grid(form)):
        shared = setting_form(form, swept)
        if form["sampling"] == "uniform":  # else it helps to choose the draws
            del shared["front_end"]  # each receiver's table has the one that it uses
        for receiver in shared.pop("receivers"):
            if not numerics([receiver]) <= revision <= numerics(form["receivers"]):
                continue
            entry = digest([channels_sha256, shared, receiver | {"name": None}])
            for snr_db in form["sweep"]["snr_db"]:
                keys[number, receiver["name"], snr_db] = f"{entry} at {snr_db!r}"
    return keys


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
