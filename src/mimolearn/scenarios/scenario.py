"""A checked scenario, and the identity that keeps its results apart from any other's."""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import whole_number
from ..catalogue import find
from ..errors import InputError
from ..io.writing import PathLike
from ..simulation.runner import Setting
from ..simulation.sweep import checked_rule, checked_snrs
from .amplifier_files import with_fitted_amplifiers
from .channel_files import read_channel_file
from .keys import parts_for
from .ofdm_parts import grid_maker
from .parts import build_channel, build_entry, build_uplink
from .pilot_files import read_pilot_files
from .points import grid, setting_form
from .records import new_record, record_id
from .schema import normal_form
from .tables import Table, respelt, within

MOST_POINTS = 10_000
MOST_BYTES = 1_000_000
_VALUE_HINT = "; text needs straight quotes, paths take /, and true, false and inf are lower case"


class Scenario:
    """A sweep, checked and ready to run.

    Parameters
    ----------
    document : mapping
        The tables of a scenario file, as `tomllib` reads them.
    folder : path
        What a channel's, an amplifier's or a grid's `file` and files of `pilots` are relative to.

    Attributes
    ----------
    id : str
        A digest of all that decides the results.
    record : dict
        That, and mimolearn's version: the scenario with its defaults filled in, the seed, a digest
        of the measured channels, and the revision of the numerics.
    grid : list of dict
        Each combination of the swept values, SNR aside.
    """

    def __init__(self, document: Mapping[str, Any], folder: PathLike = ".") -> None:
        self.form = form = normal_form(with_fitted_amplifiers(document, folder))
        self.title: str | None = form.pop("title")
        self.plotted: list[str] = form.pop("plot")
        self.seed = whole_number(form["seed"], "seed", least=0)
        self.sweep: dict[str, list[float]] = form["sweep"]
        with within("[stopping]"):
            self.rule = checked_rule(**form["stopping"])
        if (points := math.prod(map(len, self.sweep.values()))) > MOST_POINTS:
            raise InputError(f"[sweep] makes {points} points; the most is {MOST_POINTS}")

        self.file, self.channels_sha256 = None, None
        arrays: dict[str, np.ndarray] = {}
        if "file" in form["channel"]:
            self.file = Path(folder, os.path.expanduser(form["channel"].pop("file")))
            part = find(parts_for("channel", is_ofdm=True), form["channel"]["type"], "type")
            arrays, self.channels_sha256 = read_channel_file(self.file, part)
        make_grids = grid_maker(form, folder) if "grid" in form else None
        self._pilots = read_pilot_files(form, folder)
        make_channel = cache(partial(build_channel, self.file, arrays))
        self.grid = grid(form)
        forms = [setting_form(form, swept) for swept in self.grid]
        self.uplinks = [build_uplink(each, make_channel, make_grids) for each in forms]
        self.settings = list(map(self._setting, self.uplinks, forms, self.grid))
        self.record = new_record(form, self.channels_sha256)
        self.id = record_id(self.record)

    def _setting(self, uplink: Any, form: Table, swept: Table) -> Setting:
        experiments: dict[str, Any] = {}
        for table in form["receivers"]:
            with within(f"receiver {table['name']!r}"):
                entry = build_entry(table, uplink, self._pilots)
            own = f" for receiver {table['name']!r}" if table.get("pilots") else ""
            with within(f"[frames]{own}"):
                framing = form["frames"] | {"dtype": form["dtype"]}
                if "pilots" in framing:
                    framing["pilots"] = self._pilots.get(framing["pilots"], framing["pilots"])
                experiments[table["name"]] = uplink.experiment(entry, **framing)
        with within("[sweep]"):
            snrs = checked_snrs(self.sweep["snr_db"])
        return Setting(experiments, snrs, "".join(f", {k} = {v:g}" for k, v in swept.items()))


def load_scenario(
    path: PathLike,
    *,
    seed: int | None = None,
    trials: int | None = None,
    users: int | None = None,
    channels: PathLike | None = None,
    sampling: str | None = None,
) -> Scenario:
    """Read a TOML scenario. Keywords replace its values; `channels` is a measured .npy file."""
    path = Path(path)
    with path.open("rb") as file, within(str(path)):
        content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise InputError(f"a scenario is a TOML file of at most {MOST_BYTES // 10**6} MB")
        try:
            document = tomllib.loads(content.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InputError("a scenario must be a TOML file saved as UTF-8") from error
        except (ValueError, RecursionError) as error:
            hint = _VALUE_HINT if re.match("Invalid (hex )?value|Unescaped", str(error)) else ""
            raise InputError(f"not valid TOML: {error}{hint}") from error
        document = respelt(document, ["seed", "sampling", "stopping", "channel"])
        document |= {k: v for k, v in (("seed", seed), ("sampling", sampling)) if v is not None}
        for name, key, value in (("stopping", "trials", trials), ("channel", "users", users)):
            if value is not None:
                document[name] = respelt(document.get(name, {}), [key]) | {key: value}
        if channels is not None:
            old = respelt(document.get("channel", {}), ["users", "equal_power"])
            document["channel"] = {key: old[key] for key in ("users", "equal_power") if key in old}
            document["channel"] |= {"type": "measured", "file": str(Path(channels).absolute())}
        return Scenario(document, path.parent)
