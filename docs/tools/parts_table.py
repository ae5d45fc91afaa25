"""Write the table of parts in scenarios.md from the catalogue: python docs/tools/parts_table.py"""

import re
from itertools import product
from pathlib import Path

from mimolearn.scenarios.keys import part_fields, parts_for

PAGE = Path(__file__).parents[1] / "scenarios.md"
HEADER = "| Part | `type` | Class | Keys |\n|---|---|---|---|\n"


def rewritten(page: str) -> str:
    rows = ""
    for is_ofdm, table in product((False, True), ("amplifier", "channel", "receivers")):
        kind = table.removesuffix("s")
        for part in parts_for(table, is_ofdm):
            if is_ofdm and part in parts_for(table):
                continue
            cells = ((part.name, *part.spellings), [part.class_name], part_fields(table, part))
            text = " | ".join(", ".join(f"`{word}`" for word in cell) for cell in cells)
            rows += f"| {f'OFDM {kind}' if is_ofdm else kind.title()} | {text} |\n"
    before, after = re.split(re.escape(HEADER) + r"(?:\|.*\n)*", page)
    return before + HEADER + rows + after


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
