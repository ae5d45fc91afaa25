import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mimolearn.errors import InputError
from mimolearn.io.surveys import read_surveys
from mimolearn.io.tables import table as tables
from mimolearn.io.tables.files import read_table

from .matlab_files import mat7, mat73

RSS = np.array([[-40.1, -70, np.nan], [-55, np.nan, -61], [-72, -48, -50], [-60, -61, -62.125]])
POSITIONS = np.array([[0.5, 1], [4, 2.25], [8, 9], [3, 7]])
ANTENNAS = ["ap1", "ap2", "ap3"]
FLOORS = ["1", "Roof", "1", "2"]
FRAME = pd.DataFrame(np.c_[POSITIONS, RSS], columns=["x", "y", *ANTENNAS]).assign(floor=FLOORS)
ROWS = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]
VECTORS = {name: FRAME[name].to_numpy() for name in FRAME}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("s.xlsx")
    return "s.xlsx"


def parquet(frame):
    frame.to_parquet("s.parquet")
    return "s.parquet"


def from_pandas():
    FRAME.to_excel("s.xlsx", startrow=2, startcol=1)
    return "s.xlsx"


def struct_array():
    rows = [(*xy, rss, floor) for xy, rss, floor in zip(POSITIONS, RSS, FLOORS, strict=True)]
    return mat7({"scans": np.array(rows, [(name, object) for name in ("x", "y", "ap", "floor")])})


PLACES = {name: VECTORS[name] for name in ("x", "y", "floor")}
NAMED = {**PLACES, "names": np.array(ANTENNAS, object), "levels": RSS}
SAME = {
    "xlsx": lambda: workbook(a=ROWS),
    "title and empty rows": lambda: workbook(a=[["Hall", "x"], [], *ROWS[:2], [], *ROWS[2:], []]),
    "numbers as text": lambda: workbook(a=[[f" {c or ''}" for c in row] for row in ROWS]),
    "one number as text": lambda: workbook(a=[*ROWS[:4], [3, "7,0", *ROWS[4][2:]]]),
    "header repeated": lambda: workbook(a=[*ROWS[:2], ROWS[0], *ROWS[2:]]),
    "other sheets": lambda: workbook(notes=[["antenna"], ["ap1"]], a=ROWS),
    "named sheet": lambda: workbook(a=ROWS[:2], Hall=ROWS) + ":hall",
    "xlsx with an index": from_pandas,
    "parquet": lambda: parquet(FRAME),
    "unnamed index": lambda: parquet(FRAME.set_axis([-40, -70, -50, -55])),
    "positions as index": lambda: parquet(FRAME.set_index(["x", "y"])),
    "nulls": lambda: parquet(FRAME.convert_dtypes()),
    "other types": lambda: parquet(
        FRAME.astype({"ap1": "float32", "ap2": "string", "floor": "category"}).assign(
            when=pd.Timestamp("2024-01-01", tz="UTC"), tags=[[1], [], [2, 3], None]
        )
    ),
    "struct array": struct_array,
}
for save in (mat7, mat73):
    SAME |= {
        f"{save.__name__} vectors": lambda s=save: s(
            {**VECTORS, "hz": np.array(2.4e9), "by": "me"}
        ),
        f"{save.__name__} struct": lambda s=save: s({"survey": VECTORS}),
        f"{save.__name__} one of two structs": lambda s=save: s({"a": VECTORS, "b": PLACES}) + ":a",
        f"{save.__name__} matrix": lambda s=save: s({**PLACES, "ap": RSS}),
        f"{save.__name__} transposed": lambda s=save: s({"ap": RSS.T, **PLACES}),
        f"{save.__name__} listed names": lambda s=save: s(NAMED) + ":x,y,floor,names=levels",
    }


@pytest.mark.parametrize("form", SAME)
def test_every_format_gives_the_same_survey(form):
    name = SAME[form]()
    for survey in read_surveys(name, name, position="x,y", floor="floor"):
        assert list(survey.antennas) == ANTENNAS
        assert_array_equal(survey.rss, RSS)
        assert_array_equal(survey.positions, POSITIONS)
        assert survey.floors.tolist() == FLOORS


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: workbook(one=ROWS, two=ROWS), "which sheet to read: one, two"),
        (lambda: workbook(one=ROWS) + ":two", "no sheet 'two'; it has Sheet, one"),
        (lambda: workbook(a=[*ROWS, [1, 2, "=C2-1"]]), "formula in C6 has no stored result"),
        (lambda: workbook(a=[*ROWS, [1, 2, "#REF!"]]), "line 6, column ap1"),
        (lambda: workbook(a=[*ROWS, [1, 2, -5500]]), "line 6, column ap1: '-5500' is no RSS"),
        (lambda: workbook(a=[*ROWS, [1, 2, True]]), "'True' is not a plain number"),
        (lambda: mat7({**PLACES, "train": RSS, "test": RSS}), r"train \(4x3\), test \(4x3\)"),
        (lambda: mat7({"a": VECTORS, "b": VECTORS}), "cannot tell which variables"),
        (lambda: mat7({**PLACES, "ap": RSS[:2]}) + ":x,y,ap", "differ in length"),
        (lambda: mat7({**PLACES, "ap": RSS * 1j}) + ":x,y,ap", "real numbers"),
        (lambda: mat7(VECTORS) + ":x,y,rss", "no arrays are called 'rss'"),
    ],
)
def test_doubt_is_an_error_that_names_the_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        read_surveys(make(), None, position="x,y")


@pytest.mark.parametrize("form", ["xlsx", "parquet", "nulls", "mat7 vectors", "mat73 matrix"])
def test_stored_numbers_stay_numbers(form):
    table = read_table(SAME[form](), FRAME.columns.__contains__)
    columns = dict(zip(table.names, table.columns, strict=True))
    assert columns.pop("floor").tolist() == FLOORS
    for name, column in columns.items():
        assert_array_equal(column, VECTORS[name], strict=True)


def test_unnamed_columns_match_only_between_matrices_of_one_width():
    mat7({"a": RSS, "xy": POSITIONS, "one": RSS[3], "narrow": RSS[:, 1:]})
    _, test = read_surveys("s.mat:rss=a,xy", "s.mat:rss=one", position="xy1,xy2")
    assert_array_equal(test.rss, RSS[3:])
    with pytest.raises(InputError, match="2 columns, and 3 in training"):
        read_surveys("s.mat:rss=a,xy", "s.mat:rss=narrow", position="xy1,xy2")


@pytest.mark.parametrize("form", ["xlsx", "parquet", "mat7 struct", "mat73 struct"])
def test_large_and_damaged_files_are_refused(form, monkeypatch, tmp_path):
    path = tmp_path / SAME[form]()
    for limit in ("MAX_CELLS", "MAX_COLUMNS", "MAX_CHARACTERS"):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="limit of 5"):
            patch.setattr(tables, limit, 5)
            read_surveys(path, None, position="x,y")
    whole = path.read_bytes()
    for content in (whole[: len(whole) * 3 // 4], b"x,y,ap1\n", b""):
        path.write_bytes(content)
        with pytest.raises(InputError, match="cannot be read as"):
            read_surveys(path, None, position="x,y")


def test_the_uji_matrices_agree_with_the_uji_csv(measured):
    matrices = f"{measured('ujiindoorloc/UJI1.mat')}:rss=testMacs,label=testLabels"
    ours, _ = read_surveys(matrices, None, position="label1,label2")
    table = pd.read_csv(measured("ujiindoorloc/validationData.csv.gz"))
    assert_array_equal(ours.rss, table.filter(like="WAP").replace(100, np.nan))
    assert_allclose(ours.positions, table[["LONGITUDE", "LATITUDE"]], atol=1e-3)


def test_a_scan_that_hears_nothing_keeps_its_place():
    rss = np.array([RSS[2], [np.nan] * 3, RSS[3]])
    silent = parquet(pd.DataFrame(rss, columns=ANTENNAS))
    assert_array_equal(read_surveys(mat7(VECTORS), silent, position="x,y")[1].rss, rss)
    indented = workbook(a=[[None, *ANTENNAS], [None, -40], [], [None, -50]])
    _, test = read_surveys("s.mat", indented, position="x,y")
    assert_array_equal(test.rss[:, 0], [-40, np.nan, -50])


def test_a_parquet_index_that_counts_is_a_column():
    name = parquet(FRAME.drop(columns="x").set_axis(pd.RangeIndex(2, 14, 3, name="x")))
    assert read_surveys(name, position="x,y")[0].positions[:, 0].tolist() == [2, 5, 8, 11]


def test_merged_cells_hold_for_all_their_rows():
    rows = [["Hall"], ["x", "y", "RSS"], [None, None, "a", "b"], [1, 2, -40, -50], [None, 3, -60]]
    book = openpyxl.load_workbook(workbook(a=rows))
    for cells in ("A1:D1", "A2:A3", "B2:B3", "C2:D2", "A4:A5", "C5:D5"):
        book["a"].merge_cells(cells)
    book.save("s.xlsx")
    survey, _ = read_surveys("s.xlsx")
    assert survey.positions.tolist() == [[1, 2], [1, 3]]
    assert survey.rss.tolist() == [[-40, -50], [-60, -60]]


@pytest.mark.parametrize("save", [mat7, mat73])
def test_a_sparse_matrix_is_read_or_named(save):
    name = save({**PLACES, "ap": sparse.csc_array(np.nan_to_num(RSS))})
    assert_array_equal(read_surveys(name)[0].rss, RSS)
    name = save({**VECTORS, "vast": sparse.csc_array((10**9, 3))})
    assert any("not read: vast" in note for note in read_surveys(name)[0].notes)


@pytest.mark.parametrize("save", [mat7, mat73])
def test_a_database_struct_holds_both_halves(save):
    labels = np.c_[POSITIONS, np.zeros(4), [0, 1, 0, 1], [7, 7, 8, 8]]
    macs = np.nan_to_num(RSS, nan=100)
    halves = {"trainingMacs": macs, "trainingLabels": labels}
    name = save({"database": halves | {"testMacs": macs[2:3] - 1, "testLabels": labels[2:3]}})
    for files in ([name], [name, name], [f"{name}:train", f"{name}:test"]):
        train, test = read_surveys(*files)
        assert_array_equal(train.rss, RSS)
        assert_array_equal(test.rss, RSS[2:3] - 1)
        assert_array_equal(train.positions, POSITIONS)
        assert train.levels.tolist() == ["7 / 0", "7 / 1", "8 / 0", "8 / 1"]
    train, test = read_surveys(f"{name}:train", floor="none", building="none")
    assert test is None and train.levels is None
