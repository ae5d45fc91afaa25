import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mimolearn as ml
from mimolearn.io import kinds
from mimolearn.io.writing import is_replaceable, write_csv, write_figure


def test_text_is_never_a_formula(tmp_path):
    write_csv(pd.DataFrame({"=name": ["=1+1", "plain"], "value": [-1.5, 2]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'=name,value\n'=1+1,-1.5\nplain,2.0\n"


def test_integers_beside_empty_cells_stay_integers(tmp_path):
    table = pd.DataFrame({"floor": pd.Series([-1, None, 2], dtype=object), "n": 0})
    write_csv(table, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "floor,n\n-1,0\n,0\n2,0\n"


def test_a_tables_suffix_is_honoured(tmp_path):
    for name in ("a.tsv", "a.TSV.gz", "a.csv.zip"):
        write_csv(pd.DataFrame({"x": [1], "-y": [2]}), tmp_path / name)
        assert kinds.header(tmp_path / name) == ["x", "-y"]
    assert (tmp_path / "a.tsv").read_text() == "x\t'-y\n1\t2\n"
    assert gzip.decompress((tmp_path / "a.TSV.gz").read_bytes()) == b"x\t'-y\n1\t2\n"
    with zipfile.ZipFile(tmp_path / "a.csv.zip") as archive:
        assert archive.read("a.csv") == b"x,'-y\n1,2\n"


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.svg", b"<?xml")]
)
def test_a_plot_replaces_only_a_plot(tmp_path, name, start):
    path = tmp_path / name
    write_figure(Figure((1, 1)), path)
    assert path.read_bytes().startswith(start) and is_replaceable(path, kinds.PLOT)
    path.write_bytes(start + b" a paper or a photo")
    assert not is_replaceable(path, kinds.PLOT)


def test_a_model_replaces_only_a_model(tmp_path, noise):
    model = ml.ZeroForcing(ml.qam(4), noise(0, 4, 2))
    np.savez(tmp_path / "capture.npz", received=noise(1, 9, 4))
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "link.model").symlink_to("notes")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("capture.npz", "notes", "link.model", "new/../notes"):
        with pytest.raises(ml.InputError, match="other than a saved model"):
            ml.save(model, tmp_path / name)
    for name in ("m.csv", "m.MAT", "m.pkl", "m.model.gz"):
        with pytest.raises(ml.InputError, match=r"must end in \.model"):
            ml.save(model, tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    for path in (tmp_path / name for name in ("m", "m.npz", "m.model", "snr7.5")):
        path.touch()
        ml.save(model, path)
        path.write_bytes(path.read_bytes()[:100])
        ml.save(model, path)
        assert isinstance(ml.load(path), ml.ZeroForcing)
