from mimolearn.text_table import text_table


def test_columns_fit_their_widest_cell_and_lines_have_no_trailing_spaces():
    rows = [["ZF", 12345678, "held"], ["natural {ELM}", 7, "lost at 3"]]
    assert text_table(["name", "errors", "lock"], rows, left=["name", "lock"]).split("\n") == [
        "name             errors  lock",
        "ZF             12345678  held",
        "natural {ELM}         7  lost at 3",
    ]
