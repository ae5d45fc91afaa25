from numpy import ndarray

def combine(factors: ndarray, rows: ndarray, picked: ndarray, out: ndarray) -> None: ...
def shift_rows(
    samples: ndarray, rows: ndarray, offset: ndarray, factors: ndarray, out: ndarray
) -> None: ...
def weighted_energies(
    values: ndarray, weight: ndarray, precision: ndarray, by_element: ndarray, by_column: ndarray
) -> None: ...
def symbol_posterior(
    z: ndarray,
    noise_var: ndarray,
    pilots: ndarray,
    is_data: ndarray,
    levels: int,
    spacing: float,
    mean: ndarray,
    variance: ndarray,
) -> None: ...
def phase_likelihood(
    z: ndarray,
    precision: ndarray,
    pilots: ndarray,
    is_data: ndarray,
    frequency: ndarray,
    levels: int,
    spacing: float,
    phase: ndarray,
    ramp: ndarray,
    out: ndarray,
) -> None: ...
def unit_phasors(angles: ndarray, out: ndarray) -> None: ...
def equalize(
    received: ndarray,
    modes: ndarray,
    shapes: ndarray,
    precision: ndarray,
    scale: ndarray,
    symbols: ndarray,
    repeats: ndarray,
    prior_mean: ndarray,
    prior_var: ndarray,
    rotation: ndarray,
    weight: ndarray,
    least_prior: float,
    mean: ndarray,
    extrinsic: ndarray,
    extrinsic_var: ndarray,
    misfit: ndarray,
    spread: ndarray,
    covariance: ndarray,
    residual: ndarray,
    absorbed: ndarray,
    absorbed_by_subcarrier: ndarray,
) -> None: ...
def amplifier_posterior(
    a: ndarray,
    v: ndarray,
    b: ndarray,
    w: ndarray,
    series: ndarray,
    top: float,
    nodes: ndarray,
    mean_u: ndarray,
    mean_d: ndarray,
    moments: ndarray,
) -> None: ...
def bent_distances(
    z: ndarray,
    assumed: ndarray,
    others: ndarray,
    pulses: ndarray,
    bend: ndarray,
    per_step: float,
    points: ndarray,
    out: ndarray,
) -> None: ...
