"""Write the table of parts in scenarios.md from the catalogue: python docs/parts_table.py"""

import re
from pathlib import Path

from mimolearn.scenarios.schema import part_fields, parts_for

PAGE = Path(__file__).with_name("scenarios.md")
HEADER = "| Part | `type` | Class | Keys |\n|---|---|---|---|\n"


def rewritten(page: str) -> str:
    rows = ""
    for table in ("amplifier", "channel", "receivers"):
        for part in parts_for(table):
            cells = ((part.name, *part.spellings), [part.class_name], part_fields(table, part))
            text = " | ".join(", ".join(f"`{word}`" for word in cell) for cell in cells)
            rows += f"| {table.removesuffix('s').title()} | {text} |\n"
    before, after = re.split(re.escape(HEADER) + r"(?:\|.*\n)*", page)
    return before + HEADER + rows + after


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
