"""A radio map tabulated at candidate positions, and the search for each query's posterior."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ... import _kernels
from ..._checks import Doubles
from ...state import (
    COORDINATES,
    FLOORS,
    LIVE_ANTENNAS,
    Array,
    Fields,
    Size,
    Sizes,
    assembled,
    require,
    saved,
)
from ..base import Indices
from .field import Field
from .places import candidates, in_compact_blocks

Floats = NDArray[np.float32]

BLOCK = 64  # as in the kernel
MAX_TABLE_ENTRIES = 20_000_000  # candidates x antennas, at 12 bytes each
CANDIDATES = (1000, 40_000)  # the least and the most in a map
POWER = 3.5  # Student's t with 6 degrees of freedom,
WIDTH = 4.6  # scaled so that Gaussian errors get their own variance as the estimate
OFFSET_VAR = 8.0**2
NOISE_VARS = np.geomspace(0.01, 400, 32)
FIRST_NOISE_VAR = 4.0
VAR_RANGE = (1e-3, 1e8)  # keeps the kernel's products within single precision
MAX_RSS = 1e9
IMPOSSIBLE = -1e30
QUERIES_AT_ONCE = 256
_BLOCKS, _SUMMARY_BLOCKS = Size("blocks of candidates"), Size("blocks of summaries")
_BLOCKED = ("table", "silence", "summary", "summary_silence")  # their last axis runs along a block


class Fix(NamedTuple):
    """What the radio map makes of n queries."""

    position: Doubles  # (n, d): the posterior mean
    cov: Doubles  # (n, d, d)
    floor_probability: Doubles  # (n, floors)
    noise_var: Doubles  # (n,): the query's variance beyond the map's own, in dB^2
    residual_var: Doubles  # (n,): its mean squared residual at the likeliest position, in dB^2
    offset_db: Doubles  # (n,): what all its readings exceed the map's by there


@saved(
    lowest=float,
    points=Array(float, BLOCK * _BLOCKS, COORDINATES),
    table=Array(np.float32, BLOCK * _BLOCKS, LIVE_ANTENNAS, 3),
    silence=Array(np.float32, BLOCK * _BLOCKS),
    levels=Array(np.int64, _BLOCKS),
    summary=Array(np.float32, BLOCK * _SUMMARY_BLOCKS, LIVE_ANTENNAS, 3),
    summary_silence=Array(np.float32, BLOCK * _SUMMARY_BLOCKS),
    cell_sides=Array(float, FLOORS, COORDINATES),
)
class MapTable:
    """The map at every candidate, and a summary of each block that says where to look first.

    A table has shape (blocks, M, 3, BLOCK): mean, variance and log odds of being heard.
    A silence has shape (blocks, BLOCK): the log probability that nothing is heard.
    """

    def __init__(self, fields: Sequence[Field], per_place: float, lowest: float) -> None:
        self.lowest = lowest
        n_places = sum(len(field.places.rss) for field in fields)
        total = np.clip(per_place * n_places, *CANDIDATES)
        total = min(total, MAX_TABLE_ENTRIES / len(fields[0].signal_vars))
        points, tables, silences, summaries, levels, sides = [], [], [], [], [], []
        for level, field in enumerate(fields):
            count = max(int(total * len(field.places.rss) / n_places), BLOCK)
            centres, cell = candidates(field.places, count)
            centres = in_compact_blocks(centres, BLOCK)
            mapped = field(centres)
            table, silence = _tabulate(*mapped)
            means, variances, chances = (_blocked(values) for values in mapped)
            spread = variances.mean(axis=1) + means.var(axis=1)
            summaries.append((means.mean(axis=1), spread, chances.mean(axis=1)))
            points.append(_blocked(centres))
            tables.append(table)
            silences.append(silence)
            levels.append(np.full(len(table), level, np.intp))
            sides.append(cell)
        self.points, self.levels = np.concatenate(points), np.concatenate(levels)
        self.table, self.silence = np.concatenate(tables), np.concatenate(silences)
        self.summary, self.summary_silence = _tabulate(*np.concatenate(summaries, axis=1))
        self.cell_sides = np.array(sides)

    def locate(self, rss: Doubles, noise_var: float | None, errors: dict[str, float]) -> Fix:
        starts = range(0, max(len(rss), 1), QUERIES_AT_ONCE)
        parts = [self._locate(rss[i : i + QUERIES_AT_ONCE], noise_var, errors) for i in starts]
        return Fix(*map(np.concatenate, zip(*parts, strict=True)))

    def scores(self, rss: Doubles, noise_vars: Doubles, errors: dict[str, float]) -> Floats:
        """The log-likelihood at all candidates, shape (n, blocks * BLOCK)."""
        return _scores(rss, noise_vars, self.table, self.silence, errors)

    def _locate(self, rss: Doubles, noise_var: float | None, errors: dict[str, float]) -> Fix:
        rss = np.clip(rss, -MAX_RSS, MAX_RSS)
        noise_vars = np.full(len(rss), FIRST_NOISE_VAR if noise_var is None else noise_var, float)
        block_scores = _scores(rss, noise_vars, self.summary, self.summary_silence, errors)
        order = np.argsort(-block_scores[:, : len(self.table)], axis=1)
        if noise_var is None:
            *_, best, offsets = self._moments(rss, noise_vars, errors, order, patience=3)
            noise_vars = self._infer_noise(rss, best, offsets)
        masses, mean, cov, best, offsets = self._moments(rss, noise_vars, errors, order, patience=8)
        residual_var = np.nanmean(self._residuals(rss, best, offsets)[0] ** 2, axis=1)
        return Fix(mean, cov, masses, noise_vars, residual_var, offsets.astype(float))

    def _moments(
        self,
        rss: Doubles,
        noise_vars: Doubles,
        errors: dict[str, float],
        order: Indices,
        patience: int,
    ) -> tuple[Doubles, Doubles, Doubles, Indices, Floats]:
        n, (floors, d) = len(rss), self.cell_sides.shape
        masses, firsts, seconds = np.zeros((n, floors)), np.zeros((n, d)), np.zeros((n, d, d))
        best, offsets = np.zeros(n, np.intp), np.zeros(n, np.float32)
        shared = _arguments(rss, noise_vars, self.table, self.silence, errors)
        search = (self.points, self.levels, order, patience, 1e-4)
        _kernels.positioning.map_moments(*shared, *search, masses, firsts, seconds, best, offsets)
        total = masses.sum(axis=1, keepdims=True)
        masses, mean = masses / total, firsts / total
        cov = seconds / total[..., None] - mean[:, :, None] * mean[:, None]
        # A posterior narrower than a cell is spread over it; a wider one is sampled well as it is.
        cell = masses @ self.cell_sides**2 / 12
        spread = cell + np.abs(np.einsum("nii->ni", cov))
        cov += (cell**2 / np.where(spread > 0, spread, 1))[..., None] * np.eye(d)
        return masses, mean, (cov + cov.transpose(0, 2, 1)) / 2, best, offsets

    def _residuals(self, rss: Doubles, best: Indices, offsets: Floats) -> tuple[Doubles, Floats]:
        mapped = self.table[best // BLOCK, :, :2, best % BLOCK]
        return rss - offsets[:, None] - mapped[..., 0], mapped[..., 1]

    def _infer_noise(self, rss: Doubles, best: Indices, offsets: Floats) -> Doubles:
        """The posterior mean of each query's own variance, under a log-uniform prior."""
        residuals, map_vars = self._residuals(rss, best, offsets)
        rows, antennas = np.nonzero(np.abs(rss - self.lowest) > 1e-4)  # heard, and not clamped
        squares, map_vars = residuals[rows, antennas] ** 2 / WIDTH, map_vars[rows, antennas]
        # Fitting the position and the offset has used up that many of the readings.
        counts = np.maximum(np.bincount(rows, minlength=len(rss)), 1)
        free = np.maximum(1 - (self.points.shape[2] + (offsets != 0)) / counts, 0)[rows] / 2
        costs = np.empty((len(rss), len(NOISE_VARS)))
        for column, noise_var in enumerate(NOISE_VARS):
            variances = map_vars + noise_var
            terms = free * np.log(variances) + POWER * np.log(1 + squares / variances)
            costs[:, column] = np.bincount(rows, terms, len(rss))
        return softmax(-costs, axis=1) @ NOISE_VARS if len(rss) else np.empty(0)

    def to_saved(self) -> Fields:
        """One row for each candidate position, in place of the kernel's blocks."""
        blocks = {name: np.moveaxis(getattr(self, name), -1, 1) for name in _BLOCKED}
        blocks["points"] = self.points
        return {name: each.reshape(-1, *each.shape[2:]) for name, each in blocks.items()}

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        levels = fields["levels"]
        require(len(levels) <= len(fields["summary"]), "the map's summary is incomplete")
        require(np.all((levels >= 0) & (levels < sizes[FLOORS])), "the map has an unknown floor")
        variances = [fields[name][..., 1].min() for name in ("table", "summary")]
        require(min(variances) > 0, "the map has a variance that is not positive")
        for name in _BLOCKED:
            blocks = fields[name].reshape(-1, BLOCK, *fields[name].shape[1:])
            fields[name] = np.ascontiguousarray(np.moveaxis(blocks, 1, -1))
        fields["points"] = fields["points"].reshape(len(levels), BLOCK, -1)
        return assembled(cls, fields | {"levels": levels.astype(np.intp)})


def error_model(offset_chance: float, tempering: float) -> dict[str, float]:
    """The kernel's description of a query's errors."""
    return {
        "power": POWER,
        "width": WIDTH,
        "offset_var": OFFSET_VAR,
        "offset_log_odds": float(np.log(offset_chance / (1 - offset_chance))),
        "tempering": tempering,
    }


def _blocked(values: NDArray[Any]) -> NDArray[Any]:
    """Rows in blocks, the last filled up with copies of the last row."""
    padded = np.pad(values, [(0, -len(values) % BLOCK), (0, 0)], mode="edge")
    return padded.reshape(-1, BLOCK, values.shape[1])


def _tabulate(means: Doubles, variances: Doubles, chances: Doubles) -> tuple[Floats, Floats]:
    unheard = np.log(1 - chances, dtype=np.float32)
    odds = np.log(chances, dtype=np.float32) - unheard
    table = np.empty((-(-len(means) // BLOCK), means.shape[1], 3, BLOCK), np.float32)
    layers = (np.clip(means, -MAX_RSS, MAX_RSS), np.clip(variances, *VAR_RANGE), odds)
    for layer, values in enumerate(layers):
        table[:, :, layer] = _blocked(values).transpose(0, 2, 1)
    silence = np.full(len(table) * BLOCK, IMPOSSIBLE, np.float32)
    silence[: len(means)] = unheard.sum(axis=1)
    return table, silence.reshape(-1, BLOCK)


def _arguments(
    rss: Doubles, noise_vars: Doubles, table: Floats, silence: Floats, errors: dict[str, float]
) -> tuple[Floats, Floats, Floats, Floats, dict[str, float], Indices, Floats]:
    single = np.ascontiguousarray(np.clip(rss, -MAX_RSS, MAX_RSS), np.float32)
    noise = np.minimum(noise_vars, VAR_RANGE[1]).astype(np.float32)
    antennas, readings = np.empty(rss.shape[1], np.intp), np.empty(rss.shape[1], np.float32)
    return single, noise, table, silence, errors, antennas, readings


def _scores(
    rss: Doubles, noise_vars: Doubles, table: Floats, silence: Floats, errors: dict[str, float]
) -> Floats:
    out = np.empty((len(rss), *silence.shape), np.float32)
    _kernels.positioning.map_scores(*_arguments(rss, noise_vars, table, silence, errors), out)
    return out.reshape(len(rss), silence.size)
