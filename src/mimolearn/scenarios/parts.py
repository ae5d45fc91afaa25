"""From a scenario's normal form to the objects of one setting."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..channels import Channel
from ..hardware import FrontEnd
from ..modulation import Constellation, qam
from ..narrowband.link import Truth
from ..narrowband.receivers import MMSE
from ..narrowband.uplink import Uplink
from ..simulation import Entry
from ..simulation.runner import Setting
from ..simulation.sweep import checked_snrs
from .fields import within
from .schema import AMPLIFIERS, ENTRY, MODULATIONS, RECEIVERS, SWEEPABLE, Table


def build_setting(form: Table, swept: Table, make_channel: Callable[..., Channel]) -> Setting:
    """`swept` holds one value of each swept key but the SNR."""

    def filled(name: str, table: Table) -> Table:
        own = {key: swept[key] for key in swept if SWEEPABLE[key].table == name and key in table}
        return table | own

    constellation = qam(MODULATIONS[form["modulation"]])
    front_end = filled("front_end", form["front_end"])
    with within("[channel]"):
        channel = make_channel(**filled("channel", form["channel"]))
    with within("[amplifier]"):
        amplifiers = [_amplifier(**filled("amplifier", each)) for each in form["amplifier"]]
    with within("[front_end]"):
        shared_front_end = _front_end(**front_end)
    with within("[sweep]"):
        snrs = checked_snrs(form["sweep"]["snr_db"])
    uplink = Uplink(
        constellation=constellation,
        channel=channel,
        amplifier=amplifiers if len(amplifiers) > 1 else amplifiers[0],
        front_end=shared_front_end,
    )
    entries = {}
    for table in form["receivers"]:
        with within(f"receiver {table['name']!r}"):
            entries[table["name"]] = _entry(table, constellation, front_end)
    with within("[frames]"):
        framing = filled("frames", form["frames"]) | {"dtype": form["dtype"]}
        experiments: Table = {name: uplink.experiment(e, **framing) for name, e in entries.items()}
    label = "".join(f", {key} = {value:g}" for key, value in swept.items())
    return Setting(experiments, snrs, label)


def _amplifier(type: str, **options: Any) -> Any:
    if "coefficients" in options:
        options["coefficients"] = [complex(*pair) for pair in options["coefficients"]]
    return None if type == "ideal" else AMPLIFIERS[type](**options)


def _front_end(bits: Any, load: float | None, bias: float) -> FrontEnd | None:
    front_end = FrontEnd(None if bits == math.inf else bits, load, bias)
    return front_end if front_end.bits or bias else None


def _entry(table: Table, constellation: Constellation, shared_front_end: Table) -> Entry:
    options = {key: value for key, value in table.items() if key not in ENTRY}
    kind = options.pop("type")
    informed, use_adc = options.pop("informed", False), options.pop("use_adc", False)
    make = partial(RECEIVERS[kind], constellation, **options)
    if kind.startswith("informed"):
        receiver = make
    else:
        receiver = make()  # its options are checked now, not in the first trial
        if informed or use_adc:
            receiver = partial(_with_channel if informed else _with_adc, make)
    front_end: Any = "uplink"
    if own := table["front_end"]:
        front_end = None if own == "ideal" else _front_end(**shared_front_end | own)
    pilots = table["pilot_modulation"]
    return Entry(
        receiver,
        front_end=front_end,
        pilot_constellation=qam(MODULATIONS[pilots]) if pilots else None,
        **{k: table[k] for k in ("pilot_length", "repilot_length", "refine_length", "update")},
    )


def _with_channel(make: "partial[Any]", truth: Truth) -> Any:
    if make.func is MMSE and make.keywords["noise_var"] is None:
        return make(channel=truth.channel, noise_var=truth.noise_var)
    return make(channel=truth.channel)


def _with_adc(make: "partial[Any]", truth: Truth) -> Any:
    return make(adc=truth.adc)
