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
