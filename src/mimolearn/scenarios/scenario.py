"""A checked scenario, and the identity that keeps its results apart from any other's."""

import hashlib
import json
import math
import re
import tomllib
from collections.abc import Mapping
from functools import cache, partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import whole_number
from ..channels import Channel, MeasuredChannel
from ..errors import InputError
from ..io.recordings.arrays import read_npy
from ..io.writing import PathLike
from ..simulation.memory import checked_total, memory_limit
from ..simulation.sweep import checked_rule
from .fields import respelt, within
from .parts import build_setting
from .schema import CHANNELS, normal_form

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
        What a measured channel's `file` is relative to.

    Attributes
    ----------
    id : str
        A digest of `record`.
    record : dict
        All that decides the counts: the scenario with its defaults filled in, the seed, a digest
        of the measured channels, and mimolearn's version.
    grid : list of dict
        Each combination of the swept values, SNR aside.
    """

    def __init__(self, document: Mapping[str, Any], folder: PathLike = ".") -> None:
        form = normal_form(document)
        self.title: str | None = form.pop("title")
        self.seed = whole_number(form["seed"], "seed", least=0)
        self.sweep: dict[str, list[float]] = form["sweep"]
        with within("[stopping]"):
            self.rule = checked_rule(**form["stopping"])
        if (points := math.prod(map(len, self.sweep.values()))) > MOST_POINTS:
            raise InputError(f"[sweep] makes {points} points; the most is {MOST_POINTS}")

        self.file, vectors, digest = None, None, None
        if "file" in form["channel"]:
            self.file = Path(folder, Path(form["channel"].pop("file")).expanduser())
            vectors = _read_vectors(self.file)
            digest = hashlib.sha256(repr(vectors.shape).encode())
            digest.update(vectors.data)
        make_channel = cache(partial(_channel, self.file, vectors))
        others = {key: values for key, values in self.sweep.items() if key != "snr_db"}
        self.grid = [dict(zip(others, each, strict=True)) for each in product(*others.values())]
        self.settings = [build_setting(form, swept, make_channel) for swept in self.grid]

        self.record = {
            "version": version("mimolearn"),
            "seed": self.seed,
            "channels_sha256": digest and digest.hexdigest(),
            "scenario": _for_json(form),
        }
        self.id = hashlib.sha256(json.dumps(self.record, sort_keys=True).encode()).hexdigest()[:12]


def load_scenario(
    path: PathLike,
    *,
    seed: int | None = None,
    trials: int | None = None,
    users: int | None = None,
    channels: PathLike | None = None,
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
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            hint = _VALUE_HINT if re.match("Invalid (hex )?value|Unescaped", str(error)) else ""
            raise InputError(f"not valid TOML: {error}{hint}") from error
        document = respelt(document, ["seed", "stopping", "channel"])
        if seed is not None:
            document["seed"] = seed
        for name, key, value in (("stopping", "trials", trials), ("channel", "users", users)):
            if value is not None:
                document[name] = respelt(document.get(name, {}), [key]) | {key: value}
        if channels is not None:
            old = respelt(document.get("channel", {}), ["users", "equal_power"])
            document["channel"] = {key: old[key] for key in ("users", "equal_power") if key in old}
            document["channel"] |= {"type": "measured", "file": str(Path(channels).absolute())}
        return Scenario(document, path.parent)


def _read_vectors(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"[channel]: the file {path} does not exist")
    vectors = read_npy(path)
    if vectors.dtype.kind != "c":
        raise InputError(
            f"{path} must hold complex channel vectors, not {vectors.dtype.name} values"
        )
    if vectors.ndim != 2 or not vectors.size:
        raise InputError(f"{path} must have shape (measurements, antennas), got {vectors.shape}")
    checked_total({f"the channels in {path}": 48 * vectors.size}, memory_limit())
    return np.array(vectors, "<c16", order="C")  # a copy, so that the digest stays true


def _channel(path: Path | None, vectors: np.ndarray | None, type: str, **options: Any) -> Channel:
    if vectors is None:
        return CHANNELS[type](**options)
    with within(str(path)):
        antennas = options.pop("antennas")
        if antennas is not None:
            whole_number(antennas, "antennas", most=vectors.shape[1])
        return MeasuredChannel(vectors[:, :antennas], **options)


def _for_json(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _for_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_for_json(each) for each in value]
    return "inf" if value == math.inf else value
