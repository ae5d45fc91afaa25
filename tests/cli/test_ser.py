import numpy as np
import pandas as pd
import pytest

from mimolearn.cli import main


def test_ser_runs_on_measured_channels(tmp_path, capsys, noise):
    np.save(tmp_path / "channels.npy", 1e-3 * noise(0, 50, 12))
    options = ["--users", "2", "--trials", "1", "--jobs", "1", "--out", str(tmp_path / "new")]
    assert main(["ser", "--channels", str(tmp_path / "channels.npy"), *options]) == 0
    table = pd.read_csv(tmp_path / "new" / "ser.csv")
    curve = table[table["receiver"].str.startswith("natural ELM")]
    assert len(curve) == 7
    assert curve["ser"].iloc[0] > 0.05
    assert curve["ser"].iloc[-1] < 1e-3
    assert (tmp_path / "new" / "ser.png").read_bytes().startswith(b"\x89PNG")
    assert len(capsys.readouterr().out.splitlines()) == len(table) + 1

    first = (tmp_path / "new" / "ser.csv").read_bytes()
    np.save(tmp_path / "channels.npy", noise(1, 50, 12))
    assert main(["ser", "--channels", str(tmp_path / "channels.npy"), *options]) == 0
    assert (tmp_path / "new" / "ser.csv").read_bytes() == first
    tables = list(tmp_path.glob("new/ser-*/ser.csv"))
    (second,) = [path for path in tables if path.read_bytes() != first]
    assert f"Wrote {second}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"1,2\n3,4\n", "not a whole .npy file"),
        (b"", "not a whole .npy file"),
        (np.ones((20, 20)), "complex"),
        (np.ones(20, complex), "must have shape"),
        (np.full((20, 20), np.nan * 1j), "NaN"),
        (np.ones((20, 4), complex), "too few for 10 users"),
    ],
)
def test_a_bad_channel_file_is_one_line(tmp_path, capsys, content, cause):
    path = tmp_path / "channels.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        np.save(path, content)
    assert main(["ser", "--channels", str(path), "--out", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
