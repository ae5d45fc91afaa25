"""The first channel of a frame: a still one, with the carrier offsets and windows that suit it."""

from typing import NamedTuple

import numpy as np

from ..rows import combined
from .channel import Sums
from .drift import drift_of
from .frame import NEGLIGIBLE_LEAKAGE, FrameModel
from .offsets import offset_from_pilots
from .oscillators import CLOCK_ERROR
from .windows import Windows, best_advance, spills

_SIGNIFICANT = 9.0  # squared standard errors
_ALIAS_SHARE = 0.125  # of a cycle between pilots: offsets that differ less are no aliases
_REVIVED_SNR = 0.1  # of all the taps that new windows may bring back
_SPARSITY = 0.3  # settles the aliases of sparse pilots in the first few updates
_ROUGH_OFFSET = 0.002  # subcarriers: the error of an offset that is tried
LEAST_SPAN = 0.25  # of a frame: pilots closer together could only extrapolate a user's motion


class FirstFit(NamedTuple):
    rate_var: np.ndarray  # (K,), of the users' carrier offsets
    is_still: bool  # whether the pilots rule out motion that would matter


def first_fit(
    model: FrameModel,
    offsets: np.ndarray | None,
    counted: np.ndarray,
    nearest: np.ndarray,
    final: bool,
) -> FirstFit:
    """Fit the `counted` pilots with the users' carrier `offsets`, or with an estimate of them.

    The `nearest` pilots are so close in time that no offset can make them cancel.
    """
    grid = model.grid
    if offsets is None:
        offsets, found = _with_own_offsets(model, counted, nearest)
    else:
        _fit_pilots(model, counted, offsets - model.windows.carrier_offset)
        found = FirstFit(np.full(grid.users, (_ROUGH_OFFSET / grid.fft_size) ** 2), False)
    model.noise.variance = model.channel.noise_var
    advance = best_advance(grid, model.basis.delays, model.channel.profile.sum(axis=0))
    windows = Windows(grid, advance, float(np.median(offsets)))  # which leaks least
    if not final or _leak_less(model, windows):
        model.cut(windows)
        _fit_pilots(model, counted, offsets - windows.carrier_offset, afresh=False)
        model.noise.variance = model.channel.noise_var
    return found


def _with_own_offsets(
    model: FrameModel, counted: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, FirstFit]:
    """Small offsets show in a fit without any. Larger ones need a search."""
    common, span = model.windows.carrier_offset, np.ptp(model.windows.times[counted.any(axis=0)])
    _fit_pilots(model, counted, np.zeros(model.grid.users))
    drift, fitted = drift_of(model, model.sent_pilots(), counted), model.oscillators.rotation()
    rough, variance = model.prefixes.offsets(model.channel.response, common)
    gap = rough - drift.rate
    no_alias = (span > LEAST_SPAN * model.grid.length) & (np.abs(gap) * span < _ALIAS_SHARE)
    agree = no_alias | (gap**2 < _SIGNIFICANT * (variance + 1 / drift.information))
    if small := drift.is_small and agree.all():
        rate_var = 1 / (drift.information + 1 / variance)
        rate = (drift.information * drift.rate + rough / variance) * rate_var
    else:
        rate, rate_var = _first_offsets(model, counted, nearest)
    # Offsets that chance explains are dropped.
    offsets = (rate + common) * ((rate + common) ** 2 > _SIGNIFICANT * rate_var)
    if small:
        model.restart_oscillators(offsets - common)
    if not small or is_stale(model, fitted):
        _fit_pilots(model, counted, offsets - common)
    return offsets, FirstFit(rate_var, small and not drift.moves)


def _leak_less(model: FrameModel, windows: Windows) -> bool:
    """Between symbols or subcarriers, by enough to matter to the weakest user."""
    grid, profile = model.grid, model.channel.profile
    walk = CLOCK_ERROR * grid.length / 2
    early, late = (
        spills(grid, model.basis.delays + each, profile.sum(axis=0)) for each in (-walk, walk)
    )
    spill = early + late
    shift = np.full(grid.users, windows.carrier_offset - model.windows.carrier_offset)
    gain = max(
        (spill[model.windows.advance] - spill[windows.advance]) / 2, model.leaked(shift).max()
    )
    return bool(gain > NEGLIGIBLE_LEAKAGE * profile.sum(axis=1).min() / profile.sum(axis=1).mean())


def is_stale(model: FrameModel, fitted: np.ndarray) -> bool:
    """Whether the pilots' rotation has changed enough, since the channel was `fitted`, to refit."""
    pilots = model.elements.pilots != 0
    change = np.abs(model.oscillators.rotation() / fitted - 1) ** 2
    error = np.sum(change * pilots, axis=(1, 2)) / pilots.sum(axis=(1, 2))
    return bool(error @ model.channel.profile.sum(axis=1) > NEGLIGIBLE_LEAKAGE)


def _fit_pilots(
    model: FrameModel, counted: np.ndarray, rate: np.ndarray, afresh: bool = True
) -> np.ndarray:
    """Fit the channel with these offsets from the common one. Returns the (U, S, K) regressors."""
    model.restart_oscillators(rate)
    sent = model.sent_pilots()
    sums = Sums.of(sent, model.seen, model.noise.weight(counted), model.basis.fading.still())
    profile = None
    if not afresh:
        profile = model.channel.profile + _REVIVED_SNR * model.basis.typical_profile
    model.channel = model.basis.fit(sums, profile, 3, None, model.distortion(counted), _SPARSITY)
    return sent


def _first_offsets(
    model: FrameModel, counted: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's offset from the common one and its variance, from prefixes and then pilots.

    Until the offsets are roughly known, only the `nearest` of the `counted` pilots are fitted.
    """
    grid, basis = model.grid, model.basis
    _fit_pilots(model, nearest, np.zeros(grid.users))
    common = model.windows.carrier_offset
    mean, variance = model.prefixes.offsets(model.channel.response, common)
    rate, rate_var = mean.copy(), variance.copy()
    for fitted in (nearest, counted):
        sent = _fit_pilots(model, fitted, rate.copy())
        modes, per_noise = model.channel.modes[:, :, 0], model.channel.noise_var**-0.5
        residual = model.seen - combined(sent, modes)
        for user in range(grid.users):
            symbols = np.flatnonzero((counted & (sent[..., user] != 0)).any(axis=0))
            own = residual[:, symbols] + combined(
                sent[:, symbols, user, None], modes, np.array([user])
            )
            pilots = (model.elements.pilots[user, symbols].T * counted[:, symbols])[..., None]
            profile = model.channel.profile[user]
            scale = np.sqrt(profile / (1 + profile * np.sum(np.abs(pilots) ** 2)))
            own *= pilots.conj().astype(own.dtype)
            taps = basis.to_delays(own, len(scale)) * (scale[:, None, None] * per_noise)
            rate[user], rate_var[user] = offset_from_pilots(
                taps.transpose(1, 0, 2).reshape(len(symbols), -1),
                model.windows.times[symbols],
                (mean[user], variance[user]),
                grid.fft_size,
            )
    return rate, rate_var
