"""Ways in which a file is damaged or edited. Each takes a `random.Random` first."""

import re

import numpy as np

WORDS = [
    *["", " ", "-", "0", "-1", "1", "2", "0.5", "1e-320", "1e308", "-1e308", "9" * 30, "1000000"],
    *["nan", "inf", "-inf", "true", "None", "1,5", "1_0", "0x10", "٣", "x", "é", "\0", "=A1"],
    *['"', '""', '"a"', "[", "[]", "[[1]]", "[1, 2]", "{}", ":", ";", ",", "\t", "\n", "\r"],
    *["12:30", "2024-02-30", "1979-05-27", "a:-50", "a:"],
]
VALUES = [
    None,
    True,
    False,
    0,
    -1,
    1,
    2,
    7,
    10**9,
    10**30,
    0.5,
    -0.5,
    1e-300,
    1e300,
    "",
    "x",
    [],
    {},
]


def of_bytes(rng, content):
    start = rng.randrange(len(content) + 1)
    stop = start + rng.choice([1, 1, 2, 8, 64])
    return rng.choice(
        [
            content[:start],
            content[:start] + content[stop:],
            content[:stop] + content[start:],
            content[:start] + rng.randbytes(stop - start) + content[stop:],
            content[:start] + bytes(stop - start) + content[stop:],
        ]
    )


def of_text(rng, text):
    """Drop, repeat or move a line, or replace one word or all that equal it."""
    if rng.random() < 0.25:
        lines = text.split("\n")
        line = lines.pop(rng.randrange(len(lines)))
        for _ in range(rng.randrange(3)):
            lines.insert(rng.randrange(len(lines) + 1), line)
        return "\n".join(lines)
    pieces = re.split(r"([\w.+-]+)", text)
    place = rng.randrange(len(pieces)) | (len(pieces) > 1 and rng.random() < 0.9)
    place, new = place % len(pieces), rng.choice(WORDS if rng.random() < 0.8 else pieces)
    if rng.random() < 0.2:
        return "".join(new if piece == pieces[place] else piece for piece in pieces)
    return "".join([*pieces[:place], new, *pieces[place + 1 :]])


def of_array(rng, array):
    """Change its shape, its type, or one or all of its values."""
    array = np.array(array)
    if array.dtype.kind in "biufc" and array.size and rng.random() < 0.6:
        value = rng.choice([0, -1, 1, 2, 0.5, 10**9, -(10**9), 1e-300, 1e300, np.nan, np.inf])
        array.flat[rng.choice([slice(None), rng.randrange(array.size)])] = _cast(value, array.dtype)
        return array
    rows = np.atleast_1d(array)
    changed = [rows[:0], rows[1:], rows[::-1], rows[..., :1], rows.T, rows.ravel(), rows[None]]
    changed += [np.concatenate([rows, rows]), np.array(3), np.array("x")]
    if array.dtype.kind in "biufc":
        changed += [_cast(array.real, kind) for kind in (bool, "u1", "i8", "f4", complex, str)]
    return rng.choice(changed)


def _cast(value, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(dtype)


def of_json(rng, document):
    """Replace or remove one value at any depth, in place."""
    holder, key = rng.choice(list(_places(document)))
    if rng.random() < 0.1:
        del holder[key]
    else:
        holder[key] = rng.choice(VALUES)
    return key


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)
