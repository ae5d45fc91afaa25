"""Single-carrier captures from plain NumPy, and a textbook receiver. Neither uses mimolearn."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import hadamard

PILOT_KINDS = ("random", "dft", "hadamard", "zadoff-chu")
# The full scale, over one part's rms, that suits a Gaussian input.
_LOADING = {1: 1.6, 2: 2.0, 3: 2.35, 4: 2.7}


def qam_points(order):
    """Square QAM of unit energy, labelled as in TS 38.211."""
    width = int(np.log2(order))
    signs = 1 - 2 * (np.arange(order)[:, None] >> np.arange(width)[::-1] & 1)
    axes = np.ones((order, 2))
    for level, first in enumerate(range(width - 2, 0, -2), 1):
        axes = 2**level - signs[:, first : first + 2] * axes
    points = (signs[:, :2] * axes) @ [1, 1j]
    return points / np.sqrt(np.mean(np.abs(points) ** 2))


def gaussian(rng, *shape):
    return rng.normal(0, np.sqrt(0.5), (*shape, 2)) @ [1, 1j]


def pilot_matrix(rng, kind, length, users, order):
    time, user = np.arange(length)[:, None], np.arange(users)
    if kind == "dft":
        return np.exp(2j * np.pi * time * user / length)
    if kind == "hadamard":
        return hadamard(length)[:, :users].astype(complex)
    if kind == "zadoff-chu":
        return np.exp(-1j * np.pi * (time + user * (length // users)) ** 2 / length)
    while np.linalg.cond(pilots := rng.choice(qam_points(order), (length, users))) > 30:
        pass
    return pilots


@dataclass
class Case:
    """A capture's settings. Times count data symbols; levels in dB are beside a 0 dB user."""

    antennas: int = 16
    users: int = 4
    order: int = 16
    snr_db: float = 15
    pilot_kind: str = "random"
    pilot_length: int = 128
    data_length: int = 2000
    bits: int | None = None
    power_spread_db: float = 0
    rapp_backoff_db: float | None = None
    common_offset: float = 0  # cycles a symbol
    own_offsets: float = 0  # the largest, in cycles a symbol
    phase_noise_deg: float = 0  # rms, a symbol
    interferer_db: float | None = None
    interferer_span: tuple = (-np.inf, np.inf)
    tone_db: float | None = None
    echo_db: float | None = None
    late: float = 0  # symbols
    dc_db: float | None = None
    bursts: list = field(default_factory=list)  # (time, length, dB over the signal)
    gaps: list = field(default_factory=list)  # (time, length) of dropped samples
    steps: list = field(default_factory=list)  # (time, complex gain)

    def capture(self, rng):
        """(P + T, N) samples, (P, K) pilots and the (T, K) indices that were sent."""
        rng = np.random.default_rng(rng)
        pilots = pilot_matrix(rng, self.pilot_kind, self.pilot_length, self.users, self.order)
        truth = rng.integers(self.order, size=(self.data_length, self.users))
        sent = np.vstack([pilots, qam_points(self.order)[truth]])
        return self.received(rng, sent), pilots, truth

    def received(self, rng, sent):
        rows, first = len(sent), self.pilot_length
        time = np.arange(rows)[:, None]
        if self.rapp_backoff_db is not None:
            sent = sent / (1 + (np.abs(sent) ** 2 / 10 ** (self.rapp_backoff_db / 10)) ** 2) ** 0.25
        if self.late:
            lags = np.arange(-6, 7) + self.late  # a raised cosine of roll-off 0.35
            taps = np.sinc(lags) * np.cos(0.35 * np.pi * lags) / (1 - (0.7 * lags) ** 2)
            sent = np.apply_along_axis(np.convolve, 0, sent, taps, "same")
        offsets = self.common_offset + self.own_offsets * rng.permutation(
            np.linspace(-1, 1, self.users)
        )
        walk = np.radians(self.phase_noise_deg) * rng.normal(size=sent.shape).cumsum(axis=0)
        levels_db = self.power_spread_db * np.linspace(0.5, -0.5, self.users) * (self.users > 1)
        sent = sent * 10 ** (levels_db / 20) * np.exp(1j * (2 * np.pi * offsets * time + walk))
        for at, gain in self.steps:
            sent[first + at :] *= gain

        def heard(signal, level_db):
            return 10 ** (level_db / 20) * signal @ gaussian(rng, signal.shape[1], self.antennas)

        y = heard(sent, 0)
        power = np.mean(np.abs(y) ** 2)
        if self.echo_db is not None:
            y[1:] += heard(sent[:-1], self.echo_db)
        if self.interferer_db is not None:
            on = (time - first >= self.interferer_span[0]) & (
                time - first < self.interferer_span[1]
            )
            y += heard(gaussian(rng, rows, 1) * on, self.interferer_db)
        if self.tone_db is not None:
            y += heard(np.exp(2j * np.pi * rng.random() * time), self.tone_db)
        if self.dc_db is not None:
            y += heard(np.ones((1, 1)), self.dc_db)
        y += 10 ** (-self.snr_db / 20) * gaussian(rng, *y.shape)
        rms = np.sqrt(np.mean(np.abs(y) ** 2) / 2)
        for at, length, level_db in self.bursts:
            noise = gaussian(rng, length, self.antennas)
            y[first + at :][:length] += np.sqrt(power * 10 ** (level_db / 10)) * noise
        if self.bits:
            y = quantized(y, self.bits, _LOADING.get(self.bits, 4) * rms)
        for at, length in self.gaps:
            y[first + at :][:length] = 0
        return y


def quantized(y, bits, full_scale):
    step, top = full_scale / 2 ** (bits - 1), 2 ** (bits - 1)
    return (step * (np.clip(np.floor(y.view(float) / step), -top, top - 1) + 0.5)).view(complex)


def random_case(rng):
    """Sizes, pilots and converters at random, and about two impairments."""
    antennas = int(rng.choice([4, 8, 16, 32, 64]))
    users, order = int(rng.integers(1, min(antennas, 8) + 1)), int(rng.choice([4, 16, 64]))
    # From where zero forcing starts to err, on an ideal link, to well above it.
    edge_db = 10 * np.log10(2.5 * (order - 1) / (antennas - users + 1))
    case = Case(antennas, users, order, edge_db + rng.uniform(0, 18))
    case.pilot_kind = str(rng.choice(PILOT_KINDS))
    case.pilot_length = int(rng.choice([8, 32, 64, 128, 256], p=[0.05, 0.2, 0.25, 0.35, 0.15]))
    case.bits = rng.choice([None, None, None, None, 8, 6, 4, 3, 2, 1])

    def time():
        return int(rng.integers(100, case.data_length - 200))

    impairments = {
        "power_spread_db": rng.uniform(3, 20),
        "rapp_backoff_db": rng.uniform(2, 9),
        "common_offset": rng.choice([-1, 1]) * 10 ** rng.uniform(-4, -2),
        "own_offsets": 10 ** rng.uniform(-4.5, -3),
        "phase_noise_deg": rng.uniform(0.1, 1),
        "interferer_db": rng.uniform(-5, 10),
        "tone_db": rng.uniform(-10, 3),
        "echo_db": rng.uniform(-20, -6),
        "late": rng.uniform(0.02, 0.1),
        "dc_db": rng.uniform(-20, 0),
        "bursts": [(time(), int(rng.choice([1, 1, 5, 40])), rng.uniform(10, 30))],
        "gaps": [(time(), int(rng.choice([3, 15, 80])))],
        "steps": [(time(), rng.choice([0.5, 2, np.exp(1j * np.pi / 3)]))],
    }
    chances = {"own_offsets": 0.3, "phase_noise_deg": 0.25, "power_spread_db": 0.25, "steps": 0.06}
    for name, value in impairments.items():
        if rng.random() < chances.get(name, 0.13):
            setattr(case, name, value)
    case.interferer_span = [(-np.inf, np.inf), (time(), np.inf), (-np.inf, time())][
        rng.choice(3, p=[0.6, 0.2, 0.2])
    ]
    return case


def plain_receiver(received, pilots, order):
    """Each user's offset, least squares, LMMSE against the residual, and a gain and phase loop."""
    count, points = len(pilots), qam_points(order)
    head, time = received[:count], np.arange(count)[:, None]
    offsets = np.zeros(pilots.shape[1])
    for span in (0.4 / count, 0.1 / count, 0.02 / count):
        taps = np.linalg.lstsq(pilots * np.exp(2j * np.pi * offsets * time), head)[0]
        for k, own in enumerate(pilots.T):
            sent = pilots * np.exp(2j * np.pi * offsets * time)
            alone = head - sent @ taps + np.outer(sent[:, k], taps[k])
            trials = offsets[k] + np.linspace(-span, span, 41)
            fits = (own[:, None] * np.exp(2j * np.pi * trials * time)).conj().T @ alone
            offsets[k] = trials[np.linalg.norm(fits, axis=1).argmax()]
    sent = pilots * np.exp(2j * np.pi * offsets * time)
    taps = np.linalg.lstsq(sent, head)[0]
    residual = head - sent @ taps
    noise = residual.conj().T @ residual / max(count - len(taps), 1)
    loading = np.trace(noise).real / count / 10 + 1e-9 * np.mean(np.abs(head) ** 2)
    weights = np.linalg.solve(
        taps.conj().T @ taps + noise + loading * np.eye(len(noise)), taps.conj().T
    )
    estimates = received[count:] @ (weights / np.diag(taps @ weights))
    gain, turn = np.exp(2j * np.pi * offsets * count), 2 * np.pi * offsets
    decided = np.empty(estimates.shape, int)
    for row, z in zip(decided, estimates, strict=True):
        row[:] = np.abs((z / gain)[:, None] - points).argmin(axis=1)
        error = (z / gain - points[row]) * points[row].conj()
        error /= np.maximum(np.abs(error), 1)
        turn += 1e-3 * error.imag
        gain *= np.exp(0.02 * error.real + 1j * (0.08 * error.imag + turn))
    return decided
