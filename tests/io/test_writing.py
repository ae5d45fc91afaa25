import pandas as pd
import pytest

from mimolearn.io.writing import replacing, write_csv


def test_text_is_never_a_formula(tmp_path):
    write_csv(pd.DataFrame({"=name": ["=1+1", "plain"], "value": [-1.5, 2]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'=name,value\n'=1+1,-1.5\nplain,2.0\n"


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(RuntimeError), replacing(path) as temporary:
        temporary.write_text("half")
        raise RuntimeError
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_integers_beside_empty_cells_stay_integers(tmp_path):
    table = pd.DataFrame({"floor": pd.Series([-1, None, 2], dtype=object), "n": 0})
    write_csv(table, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "floor,n\n-1,0\n,0\n2,0\n"
