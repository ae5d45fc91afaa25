"""Tables in text files."""

import csv
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ..damage import check_limit
from . import table as tables
from .cells import numeral
from .headers import find_start, header_score, read_rows
from .pairs import holds_pairs
from .table import HEADER_LINES, Expected, Table

_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 5  # the last of the head, which are past any titles, show the separator


def read_text_table(path: Path, expected: Expected) -> Table:
    """Read delimited text, gzipped if its name ends in .gz. Blank lines are dropped."""
    stream = io.StringIO(_read_text(path))
    lines = [stream.readline() for _ in range(HEADER_LINES)]
    separator = _find_separator(lines, expected)
    head = [_cells(line, separator) for line in lines]
    start, has_header = find_start(head, expected)
    skipped = start + has_header
    stream.seek(0)
    for _ in range(skipped):
        stream.readline()

    def rows() -> Iterator[tuple[int, list[str]]]:
        text = map(_spaced, stream) if separator == " " else stream
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        line = skipped
        try:
            for row in reader:
                line = skipped + reader.line_num
                yield line, list(map(sys.intern, row))  # surveys repeat a few values
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line + 1}: check the quotation marks ({error})"
            ) from error

    header = head[start] if has_header else None
    return read_rows(str(path), head[skipped:], header, rows(), decimal_comma=separator == ";")


def _read_text(path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(tables.MAX_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from error
    check_limit(path, len(text), tables.MAX_CHARACTERS, "characters")
    return text


def _find_separator(lines: list[str], expected: Expected) -> str:
    """The one that finds expected names, or else leaves the most digits in cells of numbers."""
    lines = [line for line in lines if line.strip()]

    def names(separator: str) -> tuple[int, int]:
        scores = (header_score(_cells(line, separator), expected) for line in lines)
        return max(scores, default=(0, 0))

    def digits(separator: str) -> int:
        cells = [cell for line in lines[-_SAMPLE_LINES:] for cell in _cells(line, separator)]
        values = "".join(cell for cell in cells if numeral(cell) or holds_pairs(cell))
        return sum(map(str.isdigit, values))

    scores = {each: (names(each), digits(each)) for each in _SEPARATORS}
    by_names = max(scores, key=lambda each: scores[each][0])
    by_digits = max(scores, key=lambda each: scores[each][1])
    if scores[by_names][0][0]:
        return by_names
    if scores[by_digits][1]:
        return by_digits
    # Spaces come last, since names and titles hold them too.
    return " " if digits(" ") else by_names


def _cells(line: str, separator: str) -> list[str]:
    line = line.removeprefix("# ")  # numpy.savetxt puts that before its header
    reader = csv.reader(
        [_spaced(line) if separator == " " else line], delimiter=separator, skipinitialspace=True
    )
    try:
        return [cell.strip() for cell in next(reader, [])[: tables.MAX_COLUMNS + 1]]
    except csv.Error:  # one enormous cell, so not this separator
        return []


def _spaced(line: str) -> str:
    return " ".join(line.split())
