"""No command loses or spoils a file."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mimolearn as ml
from mimolearn.cli import main
from mimolearn.scenarios import ScenarioResult

LOCATE = "locate train.csv --position x,y --method gp"
DETECT = "detect c.npy --pilots p.npy --modulation qpsk --receiver zf"
SCENARIO = """\
sweep = { snr_db = [0, 1, 2, 3, 4, 5] }
channel = { type = "rayleigh", antennas = 4, users = 2 }
frames = { pilot_length = 20, data_length = 100 }
stopping = { trials = 2 }
receivers = [{ type = "trained_zf" }]
"""


@pytest.fixture(autouse=True)
def users_files(tmp_path, monkeypatch, noise):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ScenarioResult, "plot", lambda self: Figure((1, 1)))
    rng = np.random.default_rng(0)
    for name in ("train.csv", "test.csv", "other.csv"):
        x, y = rng.uniform(1, 20, (2, 20))
        pd.DataFrame({"x": x, "y": y, "ap0": -40 - x, "ap1": -40 - y}).to_csv(name, index=False)
    pd.read_csv("test.csv").drop(columns=["x", "y"]).to_csv("unknown.csv", index=False)
    sent = rng.choice(ml.qam(4).points, (400, 2))
    np.save("c.npy", sent @ noise(1, 2, 6) + 0.05 * noise(2, 400, 6))
    np.save("p.npy", sent[:50])
    np.save("other.npy", noise(3, 400, 6))
    np.savez("other.npz", received=noise(3, 400, 6))
    Path("book.xlsx").write_bytes(b"PK\x03\x04 a workbook")
    Path("paper.pdf").write_bytes(b"%PDF-1.5 a paper")
    Path("notes.txt").write_text("Bring more cables\n")
    Path("s.toml").write_text(SCENARIO)


def run(command):
    return main(command.split())


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{LOCATE} --save test.csv", "--save test.csv must end in .model"),
        (f"{LOCATE} --save other.npz", "--save other.npz holds something other"),
        (f"{LOCATE} test.csv --out book.xlsx", "--out book.xlsx must end in .csv"),
        (f"{LOCATE} test.csv --out new.parquet", "--out new.parquet must end in .csv"),
        (f"{LOCATE} test.csv --out other.csv", "--out other.csv holds something other"),
        (f"{LOCATE} test.csv --out notes.txt", "--out notes.txt holds something other"),
        (f"{LOCATE} test.csv --plot paper.pdf", "--plot paper.pdf holds something other"),
        (f"{DETECT} --out other.npy", "--out other.npy holds something other"),
        (f"{DETECT} --symbols other.npy", "--symbols other.npy holds something other"),
        (f"{DETECT} --llr new.mat", "--llr new.mat must end in .npy"),
        (f"{DETECT} --save other.npy", "--save other.npy must end in .model"),
        (f"{DETECT} --save other.npz", "--save other.npz holds something other"),
        (f"{DETECT} --plot paper.pdf", "--plot paper.pdf holds something other"),
    ],
)
def test_another_kind_of_file_is_refused(capsys, command, cause):
    before = files()
    assert run(command) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and files() == before


@pytest.mark.parametrize(
    "command",
    [
        f"{LOCATE} test.csv --out new.csv.gz --save new.model",
        f"{LOCATE} unknown.csv --out new.tsv",
        f"{DETECT} --out new.npy --symbols new1.npy --bits new2.npy --llr new3.npy --save new.npz",
    ],
)
def test_a_rerun_replaces_its_outputs_and_keeps_their_permissions(command):
    assert run(command) == 0
    for path in Path().glob("new*"):
        path.chmod(0o600)
    before = {path: path.stat() for path in Path().glob("new*")}
    assert run(command) == 0 and before
    for path, old in before.items():
        assert path.stat().st_mode == old.st_mode and path.stat().st_ino != old.st_ino


def test_a_full_disk_leaves_the_earlier_arrays_as_a_set(capsys, file_size_limit):
    command = f"{DETECT} --llr l.npy --bits b.npy"
    assert run(f"{command} --length 100") == 0
    before = files()
    with file_size_limit(3000):  # the bits fit
        assert run(command) == 2
    assert "l.npy" in capsys.readouterr().err and files() == before


@pytest.mark.parametrize("size", [0, 100])
def test_a_rerun_mends_a_table_that_was_cut_short(size):
    assert run("ser s.toml --jobs 1") == 0
    before = files()
    Path("ser.csv").write_bytes(before[Path("ser.csv")][:size])
    assert run("ser s.toml --jobs 1") == 0 and files() == before


def test_a_full_disk_leaves_no_half_of_a_sweeps_table(capsys, file_size_limit):
    assert run("ser s.toml --jobs 1") == 0
    Path("ser.csv").unlink()
    before = files()
    with file_size_limit(100):
        assert run("ser s.toml --jobs 1") == 2
    assert "ser.csv" in capsys.readouterr().err and files() == before


def test_a_preview_never_replaces_full_results(monkeypatch):
    module = SimpleNamespace(
        compute=lambda quick, seed, jobs: pd.DataFrame({"ser_low": [seed]}),
        plot=lambda table: Figure((1, table.ser_low[0])),
    )
    monkeypatch.setattr("mimolearn.cli.reproduce.figure_module", lambda name: module)
    for seed, options in enumerate(["--quick", "--quick", ""], 1):
        assert run(f"reproduce elm-3 --seed {seed} {options}") == 0
        assert pd.read_csv("elm-3.csv").ser_low[0] == seed
    full = files()
    for seed in (4, 5):
        assert run(f"reproduce elm-3 --quick --seed {seed}") == 0
        assert pd.read_csv("elm-3-quick.csv").ser_low[0] == seed
    assert full.items() <= files().items()

    Path("elm-3.csv").unlink()
    assert run("reproduce elm-3 --quick") == 0
    assert Path("elm-3.png").read_bytes() == full[Path("elm-3.png")]
    Path("other.csv").rename("elm-3.csv")
    assert run("reproduce elm-3") == 2
