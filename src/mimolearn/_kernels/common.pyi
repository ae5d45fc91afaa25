from numpy import ndarray

def all_finite(values: ndarray) -> bool: ...
def sigmoid(values: ndarray, bias: ndarray) -> None: ...
def quantize(x: ndarray, settings: ndarray, head: int, top: float, out: ndarray) -> bool: ...
def draw_indices(key: int, start: int, bits: int, out: ndarray) -> None: ...
def add_noise(samples: ndarray, key: int, start: int, variance: float) -> None: ...
def saleh(
    x: ndarray,
    drive: float,
    alpha_a: float,
    epsilon_a: float,
    alpha_phi: float,
    epsilon_phi: float,
    out: ndarray,
) -> bool: ...
def rapp(
    x: ndarray, linear_gain: float, saturation: float, smoothness: float, out: ndarray
) -> bool: ...
def polynomial(
    x: ndarray, drive: float, coefficients: ndarray, limit: float, out: ndarray
) -> bool: ...
def spread_over_rays(sent: ndarray, doppler: ndarray, start: int, out: ndarray) -> None: ...
def nearest_qam(z: ndarray, spacing: float, index_at: ndarray, out: ndarray) -> None: ...
def qam_llr(z: ndarray, precision: ndarray, levels: ndarray, out: ndarray) -> None: ...
def absorb_rows(
    factor: ndarray,
    d: ndarray,
    features: ndarray,
    targets: ndarray,
    forgetting: float,
    least: float,
    work: ndarray,
    squared_errors: ndarray,
    error_memory: float,
) -> None: ...
def substitute_rows(factor: ndarray, samples: ndarray) -> None: ...
def nearest_point(z: ndarray, precision: ndarray, points: ndarray, out: ndarray) -> None: ...
def decision_errors(
    z: ndarray, points: ndarray, indices: ndarray, edges: ndarray, out: ndarray
) -> None: ...
def point_llr(
    z: ndarray, precision: ndarray, points: ndarray, spread: ndarray, out: ndarray
) -> None: ...
def point_probabilities(
    z: ndarray, precision: ndarray, points: ndarray, spread: ndarray, out: ndarray, fit: ndarray
) -> None: ...
def cell_edges(
    read: ndarray, settings: ndarray, open_end: float, low: ndarray, high: ndarray
) -> None: ...
def cell_scores(
    low: ndarray, high: ndarray, mean: ndarray, scale: ndarray, slope: ndarray, curvature: ndarray
) -> None: ...
def update_cell_sites(
    low: ndarray,
    high: ndarray,
    mean: ndarray,
    halves: ndarray,
    precision: ndarray,
    shift: ndarray,
    step: float,
    signs_only: bool,
) -> None: ...
def propagate(
    gram: ndarray,
    matched: ndarray,
    points: ndarray,
    updates: int,
    step: float,
    least_share: float,
    site_precision: ndarray,
    site_shift: ndarray,
    z: ndarray,
    z_precision: ndarray,
    mean: ndarray | None = ...,
    covariance: ndarray | None = ...,
) -> None: ...
def apply_gains(gains: ndarray, sign: float, matrix: ndarray, vector: ndarray) -> None: ...
def ray_grams(
    sines: ndarray, gains: ndarray, antennas: float, work: ndarray, out: ndarray
) -> None: ...
def inverse_diagonals(matrices: ndarray, column: ndarray, out: ndarray) -> None: ...
