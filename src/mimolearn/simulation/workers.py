"""Running calls on local processes."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any


def completed(calls: Iterator[Callable[[], Any]], jobs: int) -> Generator[Any, None, None]:
    """The results of `calls`, as they finish."""
    from concurrent.futures import BrokenExecutor

    from joblib import Parallel, delayed

    options = {
        "return_as": "generator_unordered",
        "initializer": _follow,
        "initargs": (os.getpid(),),
    }
    try:
        parallel = Parallel(jobs, **options)
    except ValueError:  # a backend that the caller chose cannot give results as they finish
        parallel = Parallel(jobs, "loky", **options)
    results = parallel(delayed(call)() for call in calls)
    try:
        for result in results:  # noqa: UP028, since `yield from` would close it with a warning
            yield result
    except BrokenExecutor as error:
        raise ChildProcessError(
            "a worker process died, perhaps for lack of memory; try fewer jobs"
        ) from error
    except GeneratorExit:
        with warnings.catch_warnings(action="ignore"):  # that the remaining tasks are cancelled
            results.close()
        raise


def _follow(parent: int) -> None:
    """Make a local worker leave Ctrl-C to its parent, and end when the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps its parent's id
        threading.Thread(target=watch, daemon=True).start()
