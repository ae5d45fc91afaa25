"""``mimolearn detect``: symbols from a capture."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from tqdm import tqdm

from ..captures.acquisition import acquire, prepare
from ..captures.playback import Layout, Playback
from ..captures.scorecard import Scorecard
from ..errors import InputError
from ..io.recordings.arrays import npy_writer, open_array
from ..io.recordings.captures import Truth, read_pilots, readings
from ..io.writing import check_outputs, replacing
from ..modulation import Constellation, qam
from ..narrowband import receivers
from ..narrowband.receivers.base import Receiver

MODULATIONS = {"qpsk": 4, "4qam": 4, "16qam": 16, "64qam": 64, "256qam": 256}
RECEIVERS: dict[str, Any] = {
    "auto": receivers.TrackingReceiver,
    "tracking": receivers.TrackingReceiver,
    "hardware-aware": receivers.HardwareAwareReceiver,
    "zf": receivers.ZeroForcing,
    "mmse": receivers.MMSE,
    "trained-zf": receivers.TrainedZF,
    "natural-elm": receivers.NaturalELM,
    "sigmoid-elm": partial(receivers.SigmoidELM, rng=0),
    "online-elm": receivers.OnlineELM,
}
_SUFFIXES = {"plot": (".png", ".pdf", ".svg"), "save": ()}
_FILE = click.Path(dir_okay=False, path_type=Path)
_COUNT = click.IntRange(1)


def _constellation(context: click.Context, parameter: click.Parameter, name: str | None) -> Any:
    if name is None:
        return None
    plain = "".join(filter(str.isalnum, name.lower()))
    for known, order in MODULATIONS.items():
        if plain in (known, f"qam{order}", str(order)):
            return qam(order)
    raise click.BadParameter(f"{name!r} is not one of {', '.join(MODULATIONS)}")


@click.command()
@click.argument("capture")
@click.option("--pilots", metavar="FILE", help="The (pilots, users) symbols sent before the data.")
@click.option("--modulation", callback=_constellation, help="qpsk, 16qam, 64qam or 256qam.")
@click.option("--out", type=_FILE, help="Write (symbols, users) indices to this .npy file.")
@click.option("--symbols", type=_FILE, help="Write complex estimates to this .npy file.")
@click.option("--bits", type=_FILE, help="Write bits to this .npy file.")
@click.option("--llr", type=_FILE, help="Write log P(1)/P(0) of each bit to this .npy file.")
@click.option("--plot", type=_FILE, help="Draw the learned constellations (.png, .pdf, .svg).")
@click.option("--truth", metavar="FILE", help="Count errors against these indices or symbols.")
@click.option(
    "--receiver",
    type=click.Choice(list(RECEIVERS), case_sensitive=False),
    help="[default: auto, which tracks the channel]",
)
@click.option("--adc-bits", type=click.IntRange(1, 16), help="The converters' resolution.")
@click.option(
    "--adc-full-scale",
    type=click.FloatRange(0, 1e30, min_open=True),
    help="Their range, in the capture's units.  [default: from each antenna's levels]",
)
@click.option("--data-length", type=_COUNT, help="Pilots repeat after this many data symbols.")
@click.option("--repilot-length", type=_COUNT, help="Only this many of the first pilots repeat.")
@click.option("--start", type=click.IntRange(0), help="The first pilot's sample.  [default: found]")
@click.option("--search", type=_COUNT, default=10**6, show_default=True, help="Starts to try.")
@click.option("--length", type=_COUNT, help="Stop after this many data symbols.")
@click.option(
    "--carrier-offset",
    type=click.FloatRange(-0.5, 0.5),
    help="Remove this offset, in cycles a symbol; 0 for none.  [default: measured]",
)
@click.option("--save", type=_FILE, help="Save the receiver as it is at the end.")
@click.option("--model", type=_FILE, help="Use a saved receiver; pilots are then optional.")
def detect(**options: Any) -> int:
    """Detect the symbols that follow the pilots in CAPTURE.

    Inputs are .npy, .npz, .mat or SigMF files, at one sample a symbol. FILE:NAME picks one of
    several arrays. The exit status is 1 if lock was lost; the outputs are still written.
    """
    _check_options(options)
    roles = {"capture": "received", "pilots": "pilots", "truth": "truth"}
    stored = {key: open_array(options[key], name) for key, name in roles.items() if options[key]}
    inputs = [file for array in stored.values() for file in array.files]
    _check_outputs(options, inputs + ([options["model"]] if options["model"] else []))
    model: Any = options["model"] and _saved_receiver(options["model"], options["modulation"])
    constellation = model.constellation if model else options["modulation"]
    if "pilots" in stored:
        pilots = read_pilots(stored["pilots"], constellation)
    else:
        pilots = np.empty((0, model.users_), complex)
    users = pilots.shape[1]
    if model and users != model.users_:
        raise InputError(f"the pilots have {users} users, but the model has {model.users_}")
    repilots = options["repilot_length"] or len(pilots)
    if repilots > len(pilots):
        raise InputError(f"--repilot-length is {repilots}, but there are {len(pilots)} pilots")

    layout = Layout(0, len(pilots), options["data_length"], repilots)
    candidates = readings(stored["capture"], len(pilots) + 1, model and model.antennas_)
    found = acquire(candidates, pilots, layout, options["start"], options["search"], _note)
    layout = layout._replace(start=found.start)
    rows = sum(stop - first for first, stop in layout.runs(found.capture.rows, options["length"]))
    if not rows:
        raise InputError(f"{found.capture.name} ends before the first data symbol")
    truth = Truth(stored["truth"], constellation, rows, users) if "truth" in stored else None

    name = options["receiver"] or "auto"
    samples, receiver = prepare(
        found,
        pilots,
        model or RECEIVERS[name](constellation),
        adc_bits=options["adc_bits"],
        full_scale=options["adc_full_scale"],
        carrier_offset=options["carrier_offset"],
        note=_note,
    )
    adapt = name == "auto" and not model
    playback = Playback(receiver, samples, pilots, fitted=bool(model), adapt=adapt)
    card = Scorecard(constellation, users, truth)
    _run(playback, layout, card, rows, options, confirmed=found.confirmed)
    click.echo(card.table())
    if card.unused_points >= constellation.order // 4:
        _note(
            f"mimolearn: warning: {card.unused_points} of the {constellation.order} points "
            "hardly occur; if the data is random, --modulation is too high"
        )
    if card.lost_rows.any():
        _note(
            "mimolearn: warning: lock was lost, so the symbols marked LOST are unreliable. Check "
            "--modulation, that the pilots are on the scale of unit-energy data, whether they "
            "repeat (--data-length), and where the signal ends (--length)."
        )
    return int(card.lost_rows.any())


def _run(
    playback: Playback,
    layout: Layout,
    card: Scorecard,
    rows: int,
    options: dict[str, Any],
    *,
    confirmed: bool,
) -> None:
    shape = (rows, len(card.lost_rows))
    per_bit = (*shape, card.qam.bits_per_symbol)
    kinds: dict[str, Any] = {
        "out": (shape, np.int64, lambda found: found.indices),
        "symbols": (shape, np.complex64, lambda found: found.symbols),
        "bits": (per_bit, np.uint8, lambda found: card.qam.bits(found.indices)),
        "llr": (per_bit, np.float32, lambda found: found.llr),
    }
    with ExitStack() as stack:
        writers = [
            (stack.enter_context(npy_writer(options[key], size, dtype)), pick)
            for key, (size, dtype, pick) in kinds.items()
            if options[key]
        ]
        bar = stack.enter_context(tqdm(total=rows, unit="symbol", leave=False, disable=None))
        for block in playback.blocks(layout, options["length"]):
            if not (confirmed or card.rows) and block.lost.all():
                raise InputError(
                    f"the symbols from sample {layout.start + layout.pilots} fit no constellation: "
                    "the pilots or the model do not match the capture there; check --start"
                )
            card.add(block)
            for write, pick in writers:
                write(pick(block.detection))
            bar.update(len(block.detection.indices))
    if options["save"]:
        from ..io.models import save

        save(playback.receiver, options["save"])
    if options["plot"]:
        from ..plots.constellations import plot_constellations

        points = getattr(playback.receiver, "points_", np.tile(card.qam.points, (shape[1], 1)))
        title = Path(playback.samples.capture.name).name
        figure = plot_constellations(np.concatenate(card.latest), points, card.evm, title)
        with replacing(options["plot"]) as temporary:
            figure.savefig(temporary)


def _note(text: str) -> None:
    click.echo(text, err=True)


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _check_options(options: dict[str, Any]) -> None:
    for key in ("pilots", "modulation"):
        if not (options[key] or options["model"]):
            raise InputError(f"{_flag(key)} is needed, unless --model gives a saved receiver")
    needs = {"adc_full_scale": "adc_bits", "repilot_length": "data_length", "data_length": "pilots"}
    for key, other in needs.items():
        if options[key] and not options[other]:
            raise InputError(f"{_flag(key)} needs {_flag(other)}")
    for key in ("receiver", "adc_bits"):
        if options[key] and options["model"]:
            raise InputError(f"{_flag(key)} cannot change a saved receiver; drop it or --model")
    if options["adc_bits"] and options["receiver"] not in (None, *list(RECEIVERS)[:3]):
        raise InputError(f"--receiver {options['receiver']} makes no use of --adc-bits")


def _check_outputs(options: dict[str, Any], inputs: list[Path]) -> None:
    keys = [key for key in ("out", "symbols", "bits", "llr", "plot", "save") if options[key]]
    check_outputs(inputs, {_flag(key): options[key] for key in keys})
    for key in keys:
        path, suffixes = options[key], _SUFFIXES.get(key, (".npy",))
        if suffixes and path.suffix.lower() not in suffixes:
            raise InputError(f"{_flag(key)} {path} must end in {' or '.join(suffixes)}")


def _saved_receiver(path: Path, constellation: Constellation | None) -> Any:
    from ..io.models import load

    model = load(path)
    if not (isinstance(model, Receiver) and hasattr(model, "antennas_")):
        raise InputError(f"{path} holds a {type(model).__name__}, not a fitted receiver")
    if constellation and constellation.order != model.constellation.order:
        raise InputError(f"{path} is for {model.constellation.order}-QAM; drop --modulation")
    return model
