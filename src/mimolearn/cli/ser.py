"""``mimolearn ser``: error-rate curves."""

from pathlib import Path

import click

from ..channels import Channel, MeasuredChannel, RayChannel
from ..hardware import FrontEnd, Saleh
from ..io.arrays import read_npy
from ..modulation import qam
from ..plots.error_rates import plot_ser
from ..receivers import MMSE, HardwareAwareReceiver, NaturalELM, SigmoidELM, TrainedZF, ZeroForcing
from ..simulation import Entry, Uplink, simulate
from .outputs import jobs_option, out_folder_option, seed_option, write_table_and_figure

BACKOFF_DB = 6
RAY_SNRS_DB = range(-12, 7, 3)
MEASURED_SNRS_DB = range(0, 31, 5)  # measured arrays are smaller, and their users less equal


@click.command()
@click.option(
    "--channels",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A .npy file of measured channels, one complex vector a row, in place of the ray model.",
)
@click.option("--users", type=click.IntRange(1), default=10, show_default=True)
@click.option(
    "--trials", type=click.IntRange(1), default=16, show_default=True, help="Channel draws."
)
@seed_option
@jobs_option
@out_folder_option
def ser(channels: Path | None, users: int, trials: int, seed: int, jobs: int, out: Path) -> None:
    """Simulate the receivers' symbol error rates against SNR."""
    channel: Channel = RayChannel(users=users)
    if channels is not None:
        channel = _measured_channel(channels, users)
    out.mkdir(parents=True, exist_ok=True)
    qam16, few_pilots = qam(16), max(100, 10 * users)
    uplink = Uplink(
        constellation=qam16, amplifier=Saleh(BACKOFF_DB), channel=channel, front_end=FrontEnd(6)
    )
    receivers = {
        "ZF, true channel, no pilots": Entry(
            lambda truth: ZeroForcing(qam16, truth.channel), pilot_length=0
        ),
        "MMSE, true channel, no pilots": Entry(
            lambda truth: MMSE(qam16, truth.channel, truth.noise_var), pilot_length=0
        ),
        "ZF, estimated channel, 3000 pilots": ZeroForcing(qam16),
        "trained ZF, 3000 pilots": TrainedZF(qam16),
        "sigmoid ELM, 3000 pilots": SigmoidELM(qam16),
        "natural ELM, 3000 pilots": Entry(NaturalELM(qam16), front_end=FrontEnd(6, bias=0.1)),
        f"hardware-aware, {few_pilots} pilots": Entry(
            lambda truth: HardwareAwareReceiver(qam16, truth.adc), pilot_length=few_pilots
        ),
    }
    result = simulate(
        uplink,
        receivers,
        MEASURED_SNRS_DB if channels else RAY_SNRS_DB,
        pilot_length=3000,
        data_length=5000,
        trials=trials,
        dtype="complex64",
        rng=seed,
        jobs=jobs,
        progress=True,
    )
    click.echo(result)
    title = (
        f"{channel.antennas} antennas, {users} users, 16-QAM, {BACKOFF_DB} dB back-off, 6 bits\n"
        f"{trials} {'measured' if channels else 'ray'} channels; bars are 95% intervals"
    )
    figure = plot_ser(result, title)
    click.echo(write_table_and_figure(result.to_frame(), figure, out, "ser"), err=True)


def _measured_channel(path: Path, users: int) -> MeasuredChannel:
    vectors = read_npy(path)
    if vectors.dtype.kind != "c":
        raise ValueError(
            f"{path} must hold complex channel vectors, not {vectors.dtype.name} values"
        )
    try:
        channel = MeasuredChannel(vectors, users)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if channel.antennas < users:
        raise ValueError(
            f"{path} has {channel.antennas} antennas (columns), too few for {users} users; "
            "lower --users"
        )
    return channel
