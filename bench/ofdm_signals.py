"""OFDM uplinks and a textbook receiver in plain NumPy. Nothing here calls mimolearn."""

from typing import NamedTuple

import numpy as np


class Layout(NamedTuple):
    """The arrays of a grid file."""

    pilots: np.ndarray
    data: np.ndarray
    prefix: np.ndarray


def gaussian(rng, *shape):
    return rng.normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]


def qam_points(order):
    """In no particular order: compare symbols, not indices."""
    side = np.arange(1 - int(order**0.5), order**0.5, 2)
    return np.add.outer(side, 1j * side).ravel() / np.sqrt(2 * (order - 1) / 3)


def layout(rng, pattern, users, symbols=14, fft=256, used=144, prefix=18):
    """`symbols` counts those with data, plus two."""
    band = np.arange(used) + fft // 2 - used // 2
    user, training = np.arange(users), {"in turn": 2 * users, "in time": users}.get(pattern, 2)
    pilots = np.zeros((symbols - 2 + training, fft, users), complex)
    values = rng.choice(qam_points(4), (len(pilots), used, users))
    on_comb = (np.arange(used)[:, None] % users == user) * np.sqrt(users)
    if pattern == "overlaid":
        pilots[:2, band] = values[:2]
    elif pattern == "in turn":
        pilots[:training, band] = values[0] * (np.arange(training)[:, None, None] // 2 == user)
    elif pattern == "comb":
        pilots[0, band] = values[0] * on_comb
    elif pattern == "far apart":
        pilots[2, band], pilots[-3, band] = values[:2] * on_comb
    elif pattern == "codes":
        signs = np.exp(2j * np.pi * np.outer(np.arange(used), user // 2) / -(-users // 2))
        pilots[2, band] = values[0, :, :1] * signs
        pilots[3, band] = values[1, :, :1] * signs * (-1.0) ** user
    elif pattern == "in time":
        codes = np.exp(2j * np.pi * np.outer(user, user) / users)
        pilots[:users, band] = codes[:, None] * values[0, :, :1]
    elif pattern == "Zadoff-Chu":
        n = np.arange(used)[:, None]
        pilots[3, band] = np.exp(-7j * np.pi * n**2 / used + 2j * np.pi * n * user / users)
    elif pattern == "constant comb":
        pilots[0, band] = on_comb
    elif pattern == "scattered":
        place = (np.arange(used) + 5 * np.arange(len(pilots))[:, None]) % (4 * users + 3)
        pilots[:, band] = values * (place[..., None] == user)
    data = np.zeros(pilots.shape[:2], bool)
    data[:, band] = ~pilots[:, band].any(axis=2)
    return Layout(pilots, data, np.full(len(pilots), prefix))


def saleh(backoff_db):
    def amplify(x):
        x = x * 10 ** (-backoff_db / 20)
        power = np.abs(x) ** 2
        return 1.96 * x / (1 + 0.99 * power) * np.exp(2.53j * power / (1 + 2.82 * power))

    return amplify


def rapp(backoff_db):
    return lambda x: x / (1 + (np.abs(x) ** 2 * 10 ** (-backoff_db / 10)) ** 2) ** 0.25


def transmit(
    rng, grid, order, amplifier=None, oversampling=1, image=0.0, clock_error=0.0, precoded=False
):
    """The (D, K) symbols, and (samples, K) at unit power."""
    elements, fft = grid.pilots.copy(), grid.data.shape[1]
    sent = rng.choice(qam_points(order), (grid.data.sum(), elements.shape[2]))
    elements[grid.data] = sent
    for row in np.flatnonzero(grid.data.any(axis=1) & precoded):
        elements[row, grid.data[row]] = np.fft.fft(
            elements[row, grid.data[row]], axis=0, norm="ortho"
        )
    bins = np.arange(fft) - fft // 2
    wide = np.zeros((len(elements), oversampling * fft, elements.shape[2]), complex)
    wide[:, bins] = elements
    bodies = np.fft.ifft(wide, axis=1)
    bodies = (bodies + image * bodies.conj()) / np.sqrt(np.mean(np.abs(bodies) ** 2))
    elements = np.fft.fft(amplifier(bodies) if amplifier else bodies, axis=1)[:, bins]
    pieces, time = [], 0
    for values, prefix in zip(elements, grid.prefix, strict=True):
        late = np.exp(2j * np.pi * np.outer(bins, np.atleast_1d(clock_error)) * time / fft)
        body = np.fft.ifft(np.fft.ifftshift(values * late, axes=0), axis=0)
        pieces += [body[fft - prefix :], body]
        time += fft + prefix
    samples = np.concatenate(pieces)
    return sent, samples / np.sqrt(np.mean(np.abs(samples) ** 2, axis=0))


def multipath(rng, antennas, users, taps=18, decay=3.0):
    power = np.exp(-np.arange(taps) / decay)
    return gaussian(rng, taps, antennas, users) * np.sqrt(power / power.sum())[:, None, None]


def propagate(rng, samples, channel, delays=0.0, offsets=0.0, phase_noise=0.0):
    """Each user's delay is in samples, its offset in cycles a sample, and its phase noise in
    radians over the whole frame. The result is as long as `samples`."""
    length, size = len(samples), 2 * len(samples)
    phase = 2 * np.pi * np.outer(np.arange(length), offsets)
    phase = phase + phase_noise * rng.normal(0, length**-0.5, samples.shape).cumsum(axis=0)
    spectrum = np.fft.fft(samples * np.exp(1j * phase), size, axis=0)
    spectrum *= np.exp(-2j * np.pi * np.outer(np.fft.fftfreq(size), delays))
    shifted = np.fft.ifft(spectrum, axis=0)[:length]
    received = np.zeros((length, channel.shape[1]), complex)
    for delay, tap in enumerate(channel):
        received[delay:] += shifted[: length - delay] @ tap.T
    return received


def noise(rng, grid, shape, snr_db):
    """SNR is Es/N0 on a used subcarrier."""
    share = np.mean(grid.data.any(axis=0) | grid.pilots.any(axis=(0, 2)))
    return gaussian(rng, *shape) * np.sqrt(10 ** (-snr_db / 10) / share)


def quantize(received, bits, load=None):
    """The samples and each antenna's range; by default, the range that distorts least."""
    load = load or {1: 1.5958, 2: 1.9914, 3: 2.3441, 4: 2.6816, 6: 3.33}[bits]
    full_scale = load * np.sqrt(np.mean(np.abs(received) ** 2, axis=0) / 2)
    step, top = full_scale / 2 ** (bits - 1), 2 ** (bits - 1)

    def levels(values):
        return step * (np.clip(np.floor(values / step), -top, top - 1) + 0.5)

    return levels(received.real) + 1j * levels(received.imag), full_scale


def textbook(grid, received, order, degree=0, precoded=False):
    """(D, K) decisions: least squares over the prefix's delays, LMMSE against the residual's
    covariance, and a decision-directed phase for each symbol and user. The channel is a polynomial
    of this `degree` in time."""
    (symbols, fft, users), antennas = grid.pilots.shape, received.shape[1]
    starts = np.cumsum(grid.prefix + fft) - fft
    spectrum = np.fft.fftshift(np.fft.fft(received[starts[:, None] + np.arange(fft)], axis=1), 1)
    delays = np.arange(-2, grid.prefix.max() + 1)
    basis = np.exp(-2j * np.pi * np.outer(np.arange(fft) - fft // 2, delays) / fft)
    course = np.polynomial.legendre.legvander(np.linspace(-1, 1, symbols), degree)
    symbol, subcarrier = np.nonzero(grid.pilots.any(axis=2))
    design = np.einsum(
        "ek,eb,ed->ekbd", grid.pilots[symbol, subcarrier], course[symbol], basis[subcarrier]
    )
    design = design.reshape(len(symbol), -1)
    gram, seen = design.conj().T @ design, spectrum[symbol, subcarrier]
    taps = np.linalg.solve(gram + 1e-2 * gram[0, 0] * np.eye(len(gram)), design.conj().T @ seen)
    residual = seen - design @ taps
    covariance = residual.T @ residual.conj() / len(residual)
    covariance += 0.1 * np.trace(covariance) / antennas * np.eye(antennas)
    responses = (basis @ taps.reshape(users, degree + 1, len(delays), antennas)).transpose(
        2, 3, 0, 1
    )
    estimates = np.empty((symbols, fft, users), complex)
    for row in range(symbols):
        if degree or not row:
            channel = responses @ course[row]
            matched = (np.linalg.inv(covariance) @ channel).conj().transpose(0, 2, 1)
            weights = np.linalg.solve(matched @ channel + np.eye(users), matched)
            gains = np.einsum("fkn,fnk->fk", weights, channel)
        estimates[row], data = np.einsum("fkn,fn->fk", weights, spectrum[row]), grid.data[row]
        if precoded and data.any():
            despread = np.fft.ifft(estimates[row, data], axis=0, norm="ortho")
            estimates[row, data] = despread / gains[data].mean(axis=0)
        else:
            estimates[row] /= gains
    points, phase, decided = qam_points(order), np.ones(users, complex), []
    for row in range(symbols):
        z = estimates[row, grid.data[row]] * phase.conj()
        for _ in range(2 * bool(len(z))):
            nearest = points[np.abs(z[..., None] - points).argmin(axis=-1)]
            step = np.sign(np.sum(z * nearest.conj(), axis=0))
            z, phase = z * step.conj(), phase * step
        decided.append(points[np.abs(z[..., None] - points).argmin(axis=-1)])
    return np.concatenate(decided)


def fading(rng, samples, antennas, doppler, taps=18, decay=3.0, rays=8):
    """Through Rayleigh taps that move as Clarke's do; each user's `doppler` is in cycles a sample."""
    (length, users), step = samples.shape, 64
    channel = gaussian(rng, taps, rays, antennas, users) / np.sqrt(rays)
    channel *= np.sqrt(np.exp(-np.arange(taps) / decay) / np.exp(-np.arange(taps) / decay).sum())[
        :, None, None, None
    ]
    shifts = 2j * np.pi * np.asarray(doppler) * np.cos(rng.uniform(0, np.pi, channel.shape))
    delayed = np.stack([np.pad(samples, ((tap, 0), (0, 0)))[:length] for tap in range(taps)], 1)
    received = np.zeros((length, antennas), complex)
    for first in range(0, length, step):  # straight lines between exact values
        block = delayed[first : first + step].reshape(-1, taps * users)
        now = channel * np.exp(shifts * (first + step / 2))
        value, slope = (
            each.sum(axis=1).transpose(0, 2, 1).reshape(-1, antennas)
            for each in (now, now * shifts)
        )
        times = np.arange(len(block))[:, None] - step / 2
        received[first : first + step] = block @ value + times * (block @ slope)
    return received
