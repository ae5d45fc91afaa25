"""One progress bar over work that is split again and again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Progress = Callable[[float], object]  # is told the fraction done


@contextmanager
def bar(description: str, *, shown: bool) -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal."""
    with tqdm(
        total=1.0,
        desc=description,
        leave=False,
        disable=None if shown else True,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
    ) as meter:
        yield lambda fraction: meter.update(min(fraction, 1.0) - meter.n)


def part(progress: Progress, number: int, count: int) -> Progress:
    """The progress of one of `count` equal steps, which starts now."""
    progress(number / count)
    return lambda fraction: progress((number + fraction) / count)
