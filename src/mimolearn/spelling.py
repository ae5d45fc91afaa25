"""Matching the names that users type."""

import difflib
import re
from collections.abc import Collection


def _bare(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.casefold())


def spelling(word: str, known: Collection[str]) -> str | None:
    """The known word that differs only in letter case, hyphens, underscores or spaces."""
    return next((each for each in known if _bare(each) == _bare(word)), None)


def suggestion(word: str, known: Collection[str]) -> str:
    """What to tell a user who typed an unknown `word`."""
    bare = {_bare(each): each for each in known}
    close = difflib.get_close_matches(_bare(word), bare, n=1, cutoff=0.7)
    close = close or [each for each in bare if each.startswith(_bare(word) or " ")]
    close = close or difflib.get_close_matches(_bare(word), bare, n=1, cutoff=0.6)
    return f"did you mean {bare[close[0]]!r}?" if close else f"choose from {', '.join(known)}"
