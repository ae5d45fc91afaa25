"""The text of one cell: as a name, a number or a label."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

_BLANK = {"", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_NUMBER = re.compile(
    r"([+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|nan|inf|infinity))"
    r"(?: ?dbm?)?"
)


def fold(text: str) -> str:
    """The form in which names and cells are compared: case and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def words(name: str) -> list[str]:
    """The runs of letters in a name, in lower case."""
    return re.findall(r"[a-z]+", fold(name))


def listing(names: Sequence[str], limit: int = 12) -> str:
    """Names for a message: both ends of a long list."""
    shown = [name[:40] or "(unnamed)" for name in names]
    if len(shown) > limit:
        shown[limit // 3 : limit // 3 - limit] = [f"... {len(shown) - limit} more ..."]
    return ", ".join(shown)


def numeral(cell: str) -> str | None:
    """A cell's number as written, "nan" for a blank, and None for text."""
    cell = fold(cell).replace("\N{MINUS SIGN}", "-")
    if cell in _BLANK:
        return "nan"
    match = _NUMBER.fullmatch(cell)
    return match[1] if match else None


def numeral_value(text: str) -> float:
    """The value of what `numeral` gave, in which a comma is a decimal mark."""
    return float(text.replace(",", "."))


def as_label(cell: str) -> str:
    """A cell as a name: "" for a blank, and one spelling a number: 2,0 and 02 are "2"."""
    if (text := numeral(cell)) is None:
        return cell.strip()
    value = numeral_value(text) + 0.0  # -0 becomes 0
    return np.format_float_positional(value, trim="-") if np.isfinite(value) else ""
