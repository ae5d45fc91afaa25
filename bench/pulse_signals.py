"""Single-carrier captures with pulses, clocks and echoes, in plain NumPy and in the time domain."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import hadamard

SPAN = 24  # symbols on each side of a pulse's peak


class Recorded(NamedTuple):
    samples: np.ndarray
    ideal: np.ndarray  # the same channel and symbols, flat and aligned, at one sample a symbol
    pilots: np.ndarray
    truth: np.ndarray  # the data's symbols
    frame_starts: np.ndarray  # in samples, on average over the users


def root_raised_cosine(t, rolloff):
    t = t + 1e-7  # steps off the removable singularities
    top = np.sin(np.pi * t * (1 - rolloff)) + 4 * rolloff * t * np.cos(np.pi * t * (1 + rolloff))
    return top / (np.pi * t * (1 - (4 * rolloff * t) ** 2))


def raised_cosine(t, rolloff):
    t = t + 1e-7
    return np.sinc(t) * np.cos(np.pi * rolloff * t) / (1 - (2 * rolloff * t) ** 2)


def gaussian(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / 2**0.5


def qam(rng, order, *shape):
    side = round(order**0.5)
    real, imag = 2 * rng.integers(side, size=(2, *shape)) - side + 1
    return (real + 1j * imag) / (2 * (order - 1) / 3) ** 0.5


def make_pilots(rng, kind, count, users, order):
    n, k = np.arange(count)[:, None], np.arange(users)
    if kind == "dft":
        return np.exp(2j * np.pi * n * k / count)
    if kind == "hadamard":
        return hadamard(count)[:, :users] * (1 + 1j) / 2**0.5
    if kind == "zadoff-chu":
        m = (n - k * (count // users)) % count
        return np.exp(-1j * np.pi * m * (m + count % 2) / count)
    return qam(rng, order, count, users)


def quantize(samples, bits):
    """Mid-rise levels, with a range of about the best for a Gaussian input."""
    step = samples.real.std() * {1: 1.6, 2: 1.0, 3: 0.59}.get(bits, 6 / 2**bits)
    top = 2 ** (bits - 1)
    return (np.floor(samples.view(float) / step).clip(-top, top - 1) + 0.5).view(complex) * step


def record(
    seed, antennas=16, users=4, order=16, snr_db=15, symbols=2000, *, period=1, rolloff=0.25,
    spread=0.0, late=0.0, ppm=0.0, own_ppm=0.0, offset=0.0, own_offset=0.0, phase_noise=0.0,
    echoes=(), pilots="random", pilot_count=128, data_length=None, lead=40, tail=0, doppler=0.0,
    powers_db=0.0, amplifier=None,
):  # fmt: skip
    """A capture at `period` samples a symbol; at 1, it is taken after a matched filter.

    The users' delays span `spread` symbols about `late`, their offsets lie within `own_offset`
    cycles a symbol of `offset`, and their clocks within `own_ppm` of `ppm`. Each echo is a delay in
    symbols and a level in dB, and has a Rayleigh channel of its own. SNR is Es/N0 at one antenna.
    """
    rng = np.random.default_rng(seed)
    channels = gaussian(rng, 1 + len(echoes), 8 if doppler else 1, users, antennas)
    channels *= 10 ** (np.reshape(powers_db, (-1, 1)) / 20) / channels.shape[1] ** 0.5
    shifts = doppler * np.cos(rng.uniform(0, 2 * np.pi, channels.shape[:3]))
    known, data = (
        make_pilots(rng, pilots, pilot_count, users, order),
        qam(rng, order, symbols, users),
    )
    runs = [
        data[top : top + (data_length or symbols)]
        for top in range(0, symbols, data_length or symbols)
    ]
    sent = np.concatenate([part for run in runs for part in (known, run)])
    count = len(sent)

    def about(middle, reach):
        return middle + reach * rng.permutation(np.linspace(-1, 1, users)) * (users > 1)

    delays, cfos = lead + about(late, spread / 2), about(offset, own_offset)
    periods = 1 + 1e-6 * about(ppm, own_ppm)
    sent = sent if amplifier is None else amplifier(sent)
    sent = sent * np.exp(1j * np.cumsum(rng.normal(0, phase_noise, sent.shape), axis=0))

    def radiated(wave, path, user, t):
        rays = np.exp(2j * np.pi * t[:, None] * (shifts[path, :, user] + cfos[user]))
        return (wave[:, None] * rays) @ channels[path, :, user]

    end = np.mean(delays + (count - 0.5) * periods) + tail
    t = np.arange(int(np.ceil(end * period))) / period
    pulse = raised_cosine if period == 1 else root_raised_cosine
    samples = gaussian(rng, len(t), antennas) * (period / 10 ** (snr_db / 10)) ** 0.5
    ideal = gaussian(rng, count, antennas) / 10 ** (snr_db / 20)
    for user in range(users):
        ideal += radiated(sent[:, user], 0, user, np.arange(count) + lead)
        padded = np.append(sent[:, user], 0)
        for path, (delay, level_db) in enumerate([(0, 0), *echoes]):
            clock = (t - delays[user] - delay) / periods[user]
            wave = np.zeros(len(t), complex)
            for step in range(-SPAN, SPAN + 1):
                n = np.round(clock).astype(int) + step
                wave += padded[n.clip(-1, count)] * pulse(clock - n, rolloff)
            samples += 10 ** (level_db / 20) * radiated(wave, path, user, t)
    firsts = np.arange(len(runs))[:, None] * (pilot_count + (data_length or 0))
    return Recorded(
        samples, ideal, known, data, period * np.mean(delays + firsts * periods, axis=1)
    )


def plain_ser(samples, pilots, truth, order, start):
    """Least squares, LMMSE against the pilots' residual, and a gain and phase loop for each user."""
    heard, data = samples[start : start + len(pilots)], samples[start + len(pilots) :][: len(truth)]
    channel = np.linalg.lstsq(pilots, heard)[0]
    residual = heard - pilots @ channel
    noise = residual.conj().T @ residual / (len(pilots) - pilots.shape[1])
    noise += 0.01 * np.trace(noise).real / len(noise) * np.eye(len(noise))
    weights = np.linalg.solve(channel.conj().T @ channel + noise, channel.conj().T)
    estimates = data @ weights / np.diag(channel @ weights)
    scale, top = (2 * (order - 1) / 3) ** 0.5, order**0.5 - 1
    gain, errors = np.ones(pilots.shape[1], complex), 0
    for estimate, sent in zip(estimates, truth, strict=True):
        z = estimate / gain
        decision = (2 * np.floor((z * scale).view(float) / 2) + 1).clip(-top, top).view(
            complex
        ) / scale
        gain *= 1 + 0.02 * (z - decision) * decision.conj()
        errors += np.abs(decision - sent) > 1e-6
    return errors / len(truth)
