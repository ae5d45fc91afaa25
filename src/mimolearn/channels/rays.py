"""The ray channel of the uplink paper's Table I."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from .. import _kernels
from .._checks import RandomSource, carrier_frequency, positive_number, real_number, whole_number
from ..capabilities import acts_as
from .batches import Batch
from .draws import FixedDraw, MovingDraw, Timing, known_timing
from .fixed import complex_normal

SPEED_OF_LIGHT = 299_792_458.0
_RAY_COST, _PAIR_COST = 60, 0.5  # as in `batches`


@dataclass(frozen=True)
class RayChannel:
    """A few rays from each user to a line array with half-wavelength spacing.

        h[n](t) = sum over rays of g exp(j pi n sin(angle)) exp(2 pi j f_D cos(direction) t)

    A user's mean angle is uniform in +-90 degrees, and its rays are Laplacian about that mean,
    truncated at +-90 degrees from it. Gains g are complex Gaussian, with a total power of 1.
    Each ray leaves the user in a uniform direction, unrelated to its angle of arrival.

    Parameters
    ----------
    angular_spread_deg : float
        Standard deviation of the Laplacian before truncation.
    equal_power : bool
        Normalise each user's gains in every draw, as the paper does. With False their total
        power is 1 only on average, so users fade.

    Examples
    --------
    >>> import mimolearn as ml
    >>> draw = ml.RayChannel(antennas=64, users=4, speed_kmh=30).draw(0)
    >>> draw.matrix(0).shape
    (64, 4)
    """

    antennas: int = 256
    users: int = 10
    speed_kmh: float = 0.0
    _: KW_ONLY
    rays: int = 5
    angular_spread_deg: float = 10.0
    carrier_hz: float = 2e9
    symbol_duration_s: float = 1e-6
    equal_power: bool = True

    def __post_init__(self) -> None:
        for name in ("antennas", "users", "rays"):
            object.__setattr__(self, name, whole_number(getattr(self, name), name))
        for name in ("speed_kmh", "angular_spread_deg"):
            real_number(getattr(self, name), name, least=0)
        carrier_frequency(self.carrier_hz)
        positive_number(self.symbol_duration_s, "symbol_duration_s")

    @property
    def doppler_hz(self) -> float:
        """The largest Doppler shift, f_D."""
        return self.speed_kmh / 3.6 * self.carrier_hz / SPEED_OF_LIGHT

    def with_timing(self, timing: Timing | None) -> "RayChannel":
        """The channel whose symbol times are an OFDM uplink's samples."""
        if not self.speed_kmh:
            return self
        return replace(self, symbol_duration_s=known_timing(timing).sample_s)

    def memory_need(self, rows: int, cause: str) -> dict[str, int]:
        """Bytes for the rays, and for their signals in `rows` samples, which `cause` set."""
        paths = self.rays * self.users
        sizes = f"{self.antennas} antennas and {self.users} users with {self.rays} rays"
        moving = {f"{cause} on {paths} moving rays": 16 * rows * paths} if self.speed_kmh else {}
        return {sizes: 48 * self.antennas * paths} | moving  # three complex copies of the rays

    def draw(self, rng: RandomSource = None) -> FixedDraw | MovingDraw:
        """One realization. A seed gives the same channel at time 0 whatever the speed."""
        return self.batch(np.random.default_rng(rng), 1).draw(0)  # type: ignore[return-value]

    def batch_cost(self) -> float | None:
        paths = self.rays * self.users
        return (
            paths * (_RAY_COST + _PAIR_COST * paths) if acts_as(self, RayChannel, "draw") else None
        )

    def batch(self, rng: np.random.Generator, count: int) -> Batch:
        """Its Gram matrices have a closed form, whose cost does not grow with the antennas."""
        shape = (count, self.rays, self.users)
        means = rng.uniform(-np.pi / 2, np.pi / 2, (count, 1, self.users))
        sines, gains = (
            np.sin(means + ray_offsets(rng, self.angular_spread_deg, shape)),
            complex_normal(rng, *shape),
        )
        norms = np.linalg.norm(gains, axis=1, keepdims=True)
        gains /= norms if self.equal_power else np.sqrt(self.rays)
        doppler = np.zeros(shape)
        if self.speed_kmh:
            directions = rng.uniform(0, 2 * np.pi, shape)
            doppler = self.doppler_hz * self.symbol_duration_s * np.cos(directions)

        def grams(time: int) -> np.ndarray:
            now = (gains * np.exp(2j * np.pi * time * doppler) if self.speed_kmh else gains).T
            work = np.empty((self.users, self.rays, 6, count))
            out = np.zeros((self.users, self.users, 2, count))
            both = np.ascontiguousarray(np.stack([now.real, now.imag], axis=2))
            _kernels.common.ray_grams(sines.T.copy(), both, self.antennas, work, out)
            return out

        def draw(number: int) -> FixedDraw | MovingDraw:
            phases = np.pi * np.multiply.outer(np.arange(self.antennas), sines[number])
            rays = gains[number] * np.exp(1j * phases)
            return MovingDraw(rays, doppler[number]) if self.speed_kmh else FixedDraw(rays.sum(1))

        return Batch(grams, draw)


def ray_offsets(rng: np.random.Generator, spread_deg: float, shape: tuple[int, ...]) -> np.ndarray:
    """Truncated Laplacian angles, by inverting the distribution function."""
    scale = np.radians(spread_deg) / np.sqrt(2)
    kept = -np.expm1(-np.pi / 2 / scale) if scale else 1.0
    uniform = rng.uniform(-1, 1, shape)
    return -scale * np.sign(uniform) * np.log1p(-kept * np.abs(uniform))
