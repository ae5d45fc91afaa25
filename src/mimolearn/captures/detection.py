"""`detect`: from a capture to symbols, whatever the waveform."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from ..errors import InputError
from ..io.recordings.inputs import open_capture, open_input
from ..io.writing import PathLike, write_figure
from ..modulation import Constellation, checked_constellation, named_constellation
from ..ofdm import Grid
from . import choice, narrowband, ofdm
from .interleaving import check_interleaving
from .outputs import Arrays, checked_path, checked_paths, npy_outputs
from .result import Detected
from .scorecard import Scorecard
from .sent import Truth, read_pilots
from .settings import Settings
from .source import Log, Source


def detect(
    capture: ArrayLike | PathLike | Sequence[PathLike],
    *,
    constellation: Constellation | str | None = None,
    pilots: ArrayLike | PathLike | None = None,
    grid: Grid | PathLike | Sequence[Grid | PathLike] | None = None,
    format: str | None = None,
    antennas: int | None = None,
    truth: ArrayLike | PathLike | None = None,
    receiver: Any = None,
    model: PathLike | None = None,
    adc_bits: int | None = None,
    adc_full_scale: float | None = None,
    data_length: int | None = None,
    repilot_length: int | None = None,
    start: int | None = None,
    search: int = Settings.search,
    length: int | None = None,
    carrier_offset: float | None = None,
    samples_per_symbol: float | None = None,
    rolloff: float | None = None,
    out: PathLike | None = None,
    symbols: PathLike | None = None,
    bits: PathLike | None = None,
    llr: PathLike | None = None,
    plot: PathLike | None = None,
    save: PathLike | None = None,
    keep: bool = True,
    progress: bool = False,
    on_note: Callable[[str], object] | None = None,
) -> Detected:
    """Detect the data after the `pilots` in a capture, or in every OFDM frame of a `grid`.

    Inputs are arrays, which are never changed, or paths: .npy, .npz, .mat or SigMF, with FILE:NAME
    for one of several arrays. Time may be on either axis.

    Parameters
    ----------
    capture : array of shape (samples, N), path, or list of paths of one antenna each
        IQ at one sample a symbol, at `samples_per_symbol`, or at the grid's FFT rate: complex,
        records of two fields, or real with an axis of length 2.
    constellation : Constellation, or a name such as "16qam"
        Needed unless a `Grid`, a receiver object or a saved receiver gives it.
    pilots : array of shape (P, K), or path
        Indices, or symbols on the scale of unit-energy data. Needed unless the receiver is fitted.
    grid : ofdm.Grid, the path of a grid file, or a list of those
        In place of `pilots`. The result's rows are each frame's data positions in turn. Several
        grids are a cycle, which the capture may enter anywhere.
    format : str, optional
        The samples' type in raw IQ files, by SigMF's name ("cf32", "ci16") or UHD's ("sc16").
    antennas : int, optional
        N. A single raw file needs it; any other capture is checked against it.
    truth : array of shape (T, K) or (T, K, bits), or path, optional
        The data's indices, symbols or bits, to count errors against.
    receiver : str or receiver, optional
        A name such as "hardware-aware"; the default, "auto", is the recommended one. An object is
        copied. A fitted one carries on, and pilots update it only if it has `partial_fit`. An
        OFDM receiver brings its own grid.
    model : path, optional
        A saved receiver, to use as a fitted `receiver` is.
    adc_bits : int, optional
        The converters' resolution, so that the receiver can use their likelihood.
    adc_full_scale : float, optional
        Their range, in the capture's units. By default it is read from each antenna's levels.
    data_length, repilot_length : int, optional
        After every `data_length` symbols, the first `repilot_length` pilots (default: all) recur.
    start : int, optional
        The first pilot's sample. By default the first `search` samples are tried. With a grid,
        the search starts here and runs to the capture's end.
    length : int, optional
        The most data symbols to detect.
    carrier_offset : float, optional
        In cycles a symbol, in place of the measured one; 0 removes none. With a grid, in cycles
        a sample, and only where the search starts.
    samples_per_symbol, rolloff : float, optional
        For root-raised-cosine pulses: 2 to 256 samples, whole or not, and a roll-off of 0.05 to 1.
        Each user's timing and clock drift are found. It needs `pilots`.
    out, symbols, bits, llr : path, optional
        .npy files for the indices, estimates, bits and LLRs, written block by block.
    plot, save : path, optional
        Files for the result's `plot()` (.png, .pdf or .svg), and for the final receiver.
    keep : bool
        Whether the result holds the decisions. If not, memory does not grow with the capture.
    progress : bool
        Show progress bars, if standard error is a terminal.
    on_note : function, optional
        Is called with each of the result's `notes` as it arises; `print` will do.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> frame = uplink.start(snr_db=15, rng=0).transmit(600)
    >>> result = ml.detect(frame.received, constellation=qam, pilots=frame.symbols[:100])
    >>> bool((result.indices == frame.indices[100:]).all()), result.locked.tolist()
    (True, [True, True])
    """
    settings = Settings(
        adc_bits,
        adc_full_scale,
        data_length,
        repilot_length,
        start,
        search,
        length,
        carrier_offset,
        samples_per_symbol,
        rolloff,
    )
    if isinstance(constellation, str):
        constellation = named_constellation(constellation, "`constellation`")
    elif constellation is not None:
        checked_constellation(constellation, "`constellation`")
    _check_combination(constellation, pilots, grid, receiver, model, settings)

    stored = open_capture(capture, format, antennas)
    stored_pilots = None if pilots is None else open_input(pilots, "pilots", "pilots")
    stored_truth = None if truth is None else open_input(truth, "truth", "truth")
    opened = [each for each in (stored, stored_pilots, stored_truth) if each]
    inputs = [file for each in opened for file in each.files]
    inputs += [] if model is None else [checked_path(model, "model")]
    inputs += [Path(each) for each in ofdm.listed(grid) if isinstance(each, str | os.PathLike)]
    paths = checked_paths(
        inputs, out=out, symbols=symbols, bits=bits, llr=llr, plot=plot, save=save
    )
    if model is not None:
        receiver = choice.saved(Path(model), constellation)
    elif not choice.is_name(receiver):
        receiver = choice.copied(receiver, constellation)

    log = Log(on_note, progress)
    for note in (note for each in opened for note in each.notes):
        log.note(note)
    source: Source
    if grid is None and not choice.takes_frames(receiver):
        if format is not None and len(stored.files) == 1 and stored_pilots:
            known = read_pilots(stored_pilots, constellation or receiver.constellation)
            check_interleaving(stored, known, settings)
        source = narrowband.open_source(
            stored, stored_pilots, receiver, constellation, settings, log
        )
    elif pilots is None:
        source = ofdm.Frames(
            stored, *ofdm.chosen_parts(grid, receiver, constellation), settings, log
        )
    else:
        raise InputError("`pilots` is for single-carrier captures; OFDM has its pilots in the grid")

    qam, shape = source.receiver.constellation, (source.rows, source.users)
    card = Scorecard(qam, source.users, Truth(stored_truth, qam, *shape) if stored_truth else None)
    arrays = Arrays(*shape, qam) if keep else None
    with npy_outputs(paths, source, qam) as write, log.bar(source.rows, unit="symbol") as bar:
        for block in source.blocks():
            card.add(block)
            write(block)
            if arrays is not None:
                arrays.add(block)
            bar.update(len(block.indices))
    result = Detected(source, card, arrays, log.notes)
    _write_receiver_and_plot(result, paths)
    return result


def _check_combination(
    constellation: Any, pilots: Any, grid: Any, receiver: Any, model: Any, settings: Settings
) -> None:
    if settings.oversampled and (pilots is None or grid is not None):
        raise InputError(
            "`samples_per_symbol` is for a single carrier: give `pilots` and no `grid`"
        )
    if model is not None:
        for key, value in (("receiver", receiver), ("adc_bits", settings.adc_bits)):
            if value is not None:
                raise InputError(f"`{key}` cannot change a saved receiver; drop it or `model`")
    elif grid is not None or choice.takes_frames(receiver):
        return
    elif pilots is None and not choice.is_fitted(receiver):
        raise InputError("`pilots` or `grid` is needed, unless `model` gives a saved receiver")
    elif constellation is None and choice.is_name(receiver):
        raise InputError("`constellation` is needed, unless `model` gives a saved receiver")
    if settings.data_length and pilots is None:
        raise InputError("`data_length` needs `pilots`")


def _write_receiver_and_plot(result: Detected, paths: dict[str, Path]) -> None:
    if "save" in paths:
        from ..io.models import save

        save(result.receiver, paths["save"])
    if "plot" in paths:
        write_figure(result.plot(), paths["plot"])
