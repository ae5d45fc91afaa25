from numpy import ndarray

def symbol_posterior(
    z: ndarray, precision: ndarray, levels: int, spacing: float, mean: ndarray, variance: ndarray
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
def equalize(
    received: ndarray,
    modes: ndarray,
    shapes: ndarray,
    precision: ndarray,
    scale: ndarray,
    prior_mean: ndarray,
    prior_var: ndarray,
    weight: ndarray,
    repeats: ndarray,
    least_prior: float,
    split_modes: ndarray,
    channels: ndarray,
    vectors: ndarray,
    matrices: ndarray,
    mean: ndarray,
    covariance: ndarray,
    extrinsic: ndarray,
    extrinsic_var: ndarray,
    residual: ndarray,
    misfit: ndarray,
    spread: ndarray,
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
