"""Writing a benchmark's table into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)


def write_table(page, name, header, rows):
    """Replace what stands between `<!-- table: name -->` and `<!-- end -->` on a page of docs/."""
    path = DOCS / page
    pattern = rf"(<!-- table: {re.escape(name)} -->\n).*?(<!-- end -->)"
    text, count = re.subn(
        pattern,
        lambda found: f"{found[1]}\n{table(header, rows)}\n{found[2]}",
        path.read_text("utf-8"),
        flags=re.S,
    )
    if count != 1:
        raise ValueError(f"{page} has {count} places for the table {name!r}")
    path.write_text(text, "utf-8")
