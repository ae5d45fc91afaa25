import numpy as np
from numpy.typing import NDArray

_Doubles = NDArray[np.float64]
_Floats = NDArray[np.float32]
_Indices = NDArray[np.intp]

def squared_exponential(
    a: _Doubles, b: _Doubles, b_half_norms: _Doubles, variance: float, tile_rows: int, out: _Doubles
) -> None: ...
def squared_exponential_sums(
    a: _Doubles,
    b: _Doubles,
    b_half_norms: _Doubles,
    variance: float,
    weights: _Doubles,
    tile: _Doubles,
    out: _Doubles,
) -> None: ...
def training_covariance(
    scaled: _Doubles,
    gram: _Doubles,
    signal_var: float,
    linear_var: float,
    noise_var: float,
    half_norms: _Doubles,
    smooth: _Doubles,
    covariance: _Doubles,
) -> None: ...
def likelihood_gradient(
    scaled: _Doubles,
    gram: _Doubles,
    weights: _Doubles,
    linear_var: float,
    noise_var: float,
    inverse: _Doubles,
    smooth: _Doubles,
    product: _Doubles,
    vectors: _Doubles,
    gradient: _Doubles,
) -> None: ...
def shared_strength(queries: _Doubles, references: _Doubles, out: _Doubles) -> None: ...
def shared_differences(
    queries: _Doubles, references: _Doubles, counts: _Doubles, sums: _Doubles, squares: _Doubles
) -> None: ...
def gaps_within_groups(
    rows: _Doubles, groups: NDArray[np.intp], squared: bool, out: _Doubles
) -> None: ...
def find_leaves(
    queries: NDArray[np.float32],
    roots: NDArray[np.int32],
    children: NDArray[np.int32],
    features: NDArray[np.int32],
    thresholds: _Doubles,
    out: NDArray[np.int32],
) -> None: ...
def map_scores(
    rss: _Floats,
    noise_vars: _Floats,
    table: _Floats,
    silence: _Floats,
    errors: dict[str, float],
    antennas: _Indices,
    readings: _Floats,
    out: _Floats,
) -> None: ...
def map_moments(
    rss: _Floats,
    noise_vars: _Floats,
    table: _Floats,
    silence: _Floats,
    errors: dict[str, float],
    antennas: _Indices,
    readings: _Floats,
    points: _Doubles,
    levels: _Indices,
    order: _Indices,
    patience: int,
    negligible: float,
    masses: _Doubles,
    firsts: _Doubles,
    seconds: _Doubles,
    best: _Indices,
    best_offsets: _Floats,
) -> None: ...
def invert_triangle(lower: _Doubles) -> None: ...
def filter_tracks(
    motions: _Doubles,
    variances: _Doubles,
    mobility: _Doubles,
    density: float,
    steps: _Doubles,
    mode_weights: _Doubles,
    mode_means: _Doubles,
    mode_roots: _Doubles,
    weights: _Doubles,
    means: _Doubles,
    covs: _Doubles,
    evidence: _Doubles,
    jumps: _Doubles,
    positions: _Doubles,
    position_covs: _Doubles,
) -> None: ...
def smooth_tracks(
    parameters: _Doubles,
    variances: _Doubles,
    mobility: _Doubles,
    density: float,
    steps: _Doubles,
    mode_weights: _Doubles,
    mode_means: _Doubles,
    mode_roots: _Doubles,
    weights: _Doubles,
    means: _Doubles,
    covs: _Doubles,
    new: NDArray[np.uint8],
    jumps: _Doubles,
    positions: _Doubles,
    position_covs: _Doubles,
) -> None: ...
def filter_chain(
    likelihoods: _Doubles,
    stays: _Doubles,
    prior: _Doubles,
    before: _Doubles,
    out: _Doubles,
    evidence: _Doubles,
) -> None: ...
def smooth_chain(stays: _Doubles, prior: _Doubles, probabilities: _Doubles) -> None: ...
