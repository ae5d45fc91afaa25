"""Merged cells of a workbook, whose value is stored in the top left cell alone."""

import posixpath
import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from .table import check_size

Range = tuple[int, int, int, int]  # first column, first row, last column, last row; from 1

_MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=[\"']([A-Z]+\d+:[A-Z]+\d+)")


def merged_ranges(path: Path, title: str) -> list[Range]:
    """A sheet's merged ranges. openpyxl gives them only after making an object of every cell."""
    from openpyxl.utils import range_boundaries

    with zipfile.ZipFile(path) as archive:
        book = next(t for t in _targets(archive, "").values() if t.endswith("workbook.xml"))
        sheets = ElementTree.fromstring(archive.read(book)).iterfind(".//{*}sheet")
        sheet = next(each for each in sheets if each.get("name") == title)
        key = next(value for name, value in sheet.items() if name.endswith("}id"))
        content = archive.read(_targets(archive, book)[key])
    return [range_boundaries(each.decode()) for each in _MERGED.findall(content)]


def fill_merged(source: str, rows: list[list[Any]], ranges: list[Range]) -> None:
    """Give a range's value to each of its rows, and a number to each of its columns too.

    Text merged across columns is a title or the name of a group, so it is not repeated.
    """
    widest, filled = max(map(len, rows)), 0
    for left, top, right, bottom in ranges:
        if top > len(rows) or left > len(rows[top - 1]):
            continue
        value = rows[top - 1][left - 1]
        right = left if isinstance(value, str) else min(right, widest)
        for row in rows[top - 1 : bottom]:
            filled += right - min(left - 1, len(row))
            check_size(source, cells=filled)
            row.extend([""] * (right - len(row)))
            row[left - 1 : right] = [value] * (right - left + 1)


def _targets(archive: zipfile.ZipFile, part: str) -> dict[str, str]:
    """The parts that one part of the package refers to, by their keys."""
    folder, name = posixpath.split(part)
    links = ElementTree.fromstring(archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
    return {
        link.attrib["Id"]: posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"]))[
            1:
        ]
        for link in links
    }
