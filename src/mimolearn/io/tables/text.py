"""Tables in CSV and TSV files."""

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
from .table import HEADER_LINES, Expected, Table, from_rows, header_score


def read_text_table(path: Path, expected: Expected) -> Table:
    """Read a CSV or TSV file, gzipped if its name ends in .gz. Blank lines are dropped."""
    stream = io.StringIO(_read_text(path))
    head = [stream.readline() for _ in range(HEADER_LINES)]
    header_line, separator, header = _find_header(head, expected)
    stream.seek(0)
    for _ in range(header_line):
        stream.readline()

    def rows() -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
        line = header_line
        try:
            for row in reader:
                line = header_line + reader.line_num
                yield line, list(map(sys.intern, row))  # surveys repeat a few values
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line + 1}: check the quotation marks ({error})"
            ) from error

    return from_rows(str(path), header, rows(), decimal_comma=separator == ";")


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


def _find_header(head: list[str], expected: Expected) -> tuple[int, str, list[str]]:
    """The header's line number, separator and names."""
    best, best_score = (0, ",", [""]), (0, 0)
    for number, line in enumerate(head, start=1):
        for separator in ",;\t|":
            # numpy.savetxt puts "# " before its header.
            reader = csv.reader(
                [line.removeprefix("# ")], delimiter=separator, skipinitialspace=True
            )
            try:
                names = [name.strip() for name in next(reader, [])[: tables.MAX_COLUMNS + 1]]
            except csv.Error:  # one enormous cell, so not this separator
                continue
            score = header_score(names, expected)
            if score > best_score:
                best, best_score = (number, separator, names), score
    return best
