"""Running a benchmark's tables, and writing them into the manual."""

import argparse
import importlib.util
import re
from pathlib import Path

from data_sets import DATA

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)


def write_table(name, header, rows):
    """Replace what stands between `<!-- table: name -->` and `<!-- end -->` in docs/."""
    start = f"<!-- table: {name} -->\n"
    (path,) = (page for page in DOCS.rglob("*.md") if start in page.read_text("utf-8"))
    text = re.sub(
        re.escape(start) + ".*?(?=<!-- end -->)",
        lambda _: f"{start}\n{table(header, rows)}\n",
        path.read_text("utf-8"),
        flags=re.S,
    )
    path.write_text(text, "utf-8")


class Options(argparse.Namespace):
    def has_data(self, name):
        return self._has((DATA / name).exists(), f"{name} is not in $MIMOLEARN_DATA")

    def has_sionna(self):
        return self._has(importlib.util.find_spec("sionna"), "Sionna needs the peers extra")

    def _has(self, found, cause):
        if not found and self.write:
            raise SystemExit(f"--write would leave rows out of the manual: {cause}")
        if not found:
            print(f"Some rows are skipped: {cause}")
        return bool(found)


def main(description, tables, **settings):
    """Print `tables`: by name, functions from the options to a header and rows.

    Each setting is an option, whose default is what the manual states.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}; by default all")
    parser.add_argument("--write", action="store_true", help="into the manual")
    parser.add_argument("--jobs", type=int, default=-1)
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=type(value), default=value, help=f"default: {value!r}")
    options = parser.parse_args(namespace=Options())
    if unknown := set(options.tables) - set(tables):
        parser.error(f"there is no table {', '.join(unknown)}")
    if options.write and any(getattr(options, name) != value for name, value in settings.items()):
        parser.error("--write takes the default settings, which the manual states")
    for name in options.tables or tables:
        header, rows = tables[name](options)
        print(table(header, rows), flush=True)
        if options.write:
            write_table(name, header, rows)
