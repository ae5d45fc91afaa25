"""``mimolearn detect``: symbols from a capture."""

from pathlib import Path
from typing import Any

import click

from .. import captures, catalogue
from ..captures import choice
from ..captures.settings import Settings
from ..modulation import MODULATIONS
from . import with_flags

_NARROWBAND, _OFDM = (
    ", ".join(part.name for part in choice.usable(parts))
    for parts in (catalogue.RECEIVERS, catalogue.OFDM_RECEIVERS)
)
_FILE = click.Path(dir_okay=False, path_type=Path)
_COUNT = click.IntRange(1)


@click.command()
@click.argument("capture", nargs=-1, required=True)
@click.option("--pilots", metavar="FILE", help="The (pilots, users) symbols sent before the data.")
@click.option(
    "--grid",
    type=_FILE,
    multiple=True,
    help="An OFDM frame's pilots, data and prefix (.npz, .mat). Repeat it for a cycle.",
)
@click.option("--modulation", "constellation", help=f"{', '.join(MODULATIONS.values())}.")
@click.option("--format", metavar="TYPE", help="Raw IQ: cf32, ci16, cu8, ..., or UHD's fc32, sc16.")
@click.option("--antennas", type=_COUNT, help="How many are interleaved in one raw file.")
@click.option("--out", type=_FILE, help="Write (symbols, users) indices to this .npy file.")
@click.option("--symbols", type=_FILE, help="Write complex estimates to this .npy file.")
@click.option("--bits", type=_FILE, help="Write bits to this .npy file.")
@click.option("--llr", type=_FILE, help="Write log P(1)/P(0) of each bit to this .npy file.")
@click.option("--plot", type=_FILE, help="Draw what was learned (.png, .pdf, .svg).")
@click.option("--truth", metavar="FILE", help="Count errors against these indices or symbols.")
@click.option(
    "--receiver",
    metavar="NAME",
    help=f"{choice.AUTO}, {_NARROWBAND}. With --grid: {_OFDM}.  [default: {choice.AUTO}]",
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
@click.option(
    "--search", type=_COUNT, default=Settings.search, show_default=True, help="Starts to try."
)
@click.option("--length", type=_COUNT, help="Stop after this many data symbols.")
@click.option(
    "--carrier-offset",
    type=click.FloatRange(-0.5, 0.5),
    help="Cycles a sample to remove; with --grid, where to search.  [default: measured]",
)
@click.option(
    "--samples-per-symbol", type=float, help="Of root-raised-cosine pulses, whole or not."
)
@click.option("--rolloff", type=float, help="Those pulses' roll-off, from 0.05 to 1.")
@click.option("--save", type=_FILE, help="Save the receiver as it is at the end.")
@click.option("--model", type=_FILE, help="Use a saved receiver; pilots are then optional.")
def detect(**options: Any) -> int:
    """Detect the symbols that follow the pilots in CAPTURE, or those of its OFDM frames.

    Inputs are .npy, .npz, .mat or SigMF files, at the symbol rate, --samples-per-symbol or the
    grid's FFT rate. FILE:NAME picks one of several arrays. Raw IQ needs --format. Several CAPTURE
    files are one antenna each. The exit status is 1 if lock was lost; the outputs are still
    written.
    """
    options["grid"] = options["grid"] or None
    result = captures.detect(**options, keep=False, progress=True, on_note=_note)
    click.echo(result)
    for warning in result.warnings:
        _note(f"mimolearn: warning: {warning}")
    return int(not result.locked.all())


def _note(text: str) -> None:
    click.echo(with_flags(text, detect), err=True)
