"""The ray channel of the uplink paper's Table I."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from .._checks import RandomSource, positive_number, real_number, whole_number
from .draws import FixedDraw, MovingDraw
from .fixed import complex_normal

SPEED_OF_LIGHT = 299_792_458.0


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
        for name in ("carrier_hz", "symbol_duration_s"):
            positive_number(getattr(self, name), name)

    @property
    def doppler_hz(self) -> float:
        """The largest Doppler shift, f_D."""
        return self.speed_kmh / 3.6 * self.carrier_hz / SPEED_OF_LIGHT

    def memory_need(self, rows: int, cause: str) -> dict[str, int]:
        """Bytes for the rays, and for their signals in `rows` samples, which `cause` set."""
        paths = self.rays * self.users
        sizes = f"{self.antennas} antennas and {self.users} users with {self.rays} rays"
        moving = {f"{cause} on {paths} moving rays": 16 * rows * paths} if self.speed_kmh else {}
        return {sizes: 48 * self.antennas * paths} | moving  # three complex copies of the rays

    def draw(self, rng: RandomSource = None) -> FixedDraw | MovingDraw:
        """One realization. A seed gives the same channel at time 0 whatever the speed."""
        rng = np.random.default_rng(rng)
        shape = (self.rays, self.users)
        angles = rng.uniform(-np.pi / 2, np.pi / 2, self.users) + self._offsets(rng, shape)
        gains = complex_normal(rng, *shape)
        gains /= np.linalg.norm(gains, axis=0) if self.equal_power else np.sqrt(self.rays)
        phases = np.pi * np.multiply.outer(np.arange(self.antennas), np.sin(angles))
        rays = gains * np.exp(1j * phases)
        if self.speed_kmh == 0:
            return FixedDraw(rays.sum(axis=1))
        directions = rng.uniform(0, 2 * np.pi, shape)
        return MovingDraw(rays, self.doppler_hz * self.symbol_duration_s * np.cos(directions))

    def _offsets(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Truncated Laplacian angles, by inverting the distribution function."""
        scale = np.radians(self.angular_spread_deg) / np.sqrt(2)
        kept = -np.expm1(-np.pi / 2 / scale) if scale else 1.0
        uniform = rng.uniform(-1, 1, shape)
        return -scale * np.sign(uniform) * np.log1p(-kept * np.abs(uniform))
