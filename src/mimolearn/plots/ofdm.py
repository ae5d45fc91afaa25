"""What an OFDM receiver made of a frame: each user's constellation and amplifier."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..modulation import Constellation
from ..ofdm import Reception
from .style import BLUE, literal, new_figure

MOST_USERS = 12
_MOST_DOTS = 4000
_LARGEST_INPUT = 2.5  # in rms: one sample in 500 is larger, too few to show the curve


def plot_reception(found: Reception, constellation: Constellation, title: str = "") -> Figure:
    """A row for each user: its symbols before and after, and its learned amplifier."""
    total = found.symbols.shape[1]
    users = min(total, MOST_USERS)
    figure, panels = new_figure(users, 4, panel=(2.7, 2.55 + 0.35 / users))
    seen = found.amplifiers.amplitudes <= _LARGEST_INPUT
    amplitudes, gains = found.amplifiers.amplitudes[seen], found.amplifiers.gain()[:, seen]
    for user, distortion in enumerate(found.amplifiers.distortion()[:users]):
        before, after, amplitude, phase = panels[4 * user : 4 * user + 4]
        _scatter(before, found.linear_symbols[:, user], constellation, f"User {user}, linear")
        _scatter(after, found.symbols[:, user], constellation, "Detected")
        amplitude.plot(amplitudes, amplitudes, ":", color="0.4", linewidth=1, label="linear")
        amplitude.plot(amplitudes, amplitudes * np.abs(gains[user]), label="learned", color=BLUE)
        amplitude.set(xlabel="Input / rms", ylabel="Output / rms")
        size = f"distortion {10 * np.log10(distortion):.1f} dB" if distortion else "none learned"
        amplitude.set_title(f"AM/AM: {size}", fontsize=10)
        degrees = np.degrees(np.unwrap(np.angle(gains[user])))
        phase.plot(amplitudes, degrees, color=BLUE)
        reach = max(1.15 * np.abs(degrees).max(), 10)
        phase.set(xlabel="Input / rms", ylabel="Phase (degrees)", ylim=(-reach, reach))
        phase.set_title("AM/PM", fontsize=10)
    panels[2].legend(frameon=False, fontsize=9)
    shown = f" (the first {users} of {total} users)" if users < total else ""
    figure.suptitle(
        f"{literal(title)}{shown}\nOne frame; EVM is against the decisions".strip("\n"), fontsize=11
    )
    return figure


def _scatter(axes: Axes, symbols: np.ndarray, constellation: Constellation, name: str) -> None:
    points = constellation.points
    error = np.mean(np.abs(symbols - points[constellation.nearest(symbols)]) ** 2)
    shown = symbols[:: -(-len(symbols) // _MOST_DOTS)]
    axes.plot(shown.real, shown.imag, ".", color="0.55", ms=1.5)
    axes.plot(points.real, points.imag, "k+", ms=5, mew=0.9)
    reach = points.real.max() + 0.55
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set(xlabel="In phase", ylabel="Quadrature")
    axes.set_title(f"{name}: EVM {10 * np.log10(max(error, 1e-30)):.1f} dB", fontsize=10)
