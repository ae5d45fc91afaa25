"""Tables for a terminal."""

from collections.abc import Collection, Iterable, Sequence


def text_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, left: Collection[str] = ()
) -> str:
    """Columns two spaces apart, aligned to the right unless their header is in `left`."""
    lines = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    formats = [f"{'<' if name in left else '>'}{n}" for name, n in zip(header, widths, strict=True)]
    return "\n".join("  ".join(map(format, line, formats)).rstrip() for line in lines)
