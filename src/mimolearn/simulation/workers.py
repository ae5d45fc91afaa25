"""Running tasks through joblib, on local processes or a Dask cluster."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable
from typing import Any

from .memory import memory_limit


def worker_memory(client: Any) -> int:
    """The most memory that one trial could get."""
    workers = {} if client is None else client.scheduler_info()["workers"]
    return max((each["memory_limit"] or 0 for each in workers.values()), default=0) or (
        memory_limit()
    )


def completed(
    calls: Iterable[Callable[[], Any]], jobs: int, client: Any
) -> Generator[Any, None, None]:
    """The results of `calls`, as they finish.

    Calls carry their arguments bound: the Dask backend would scatter a large argument to one
    worker, and give up if that worker died.
    """
    from concurrent.futures import BrokenExecutor

    from joblib import Parallel, delayed

    options: dict[str, Any] = {"n_jobs": jobs, "initializer": _follow, "initargs": (os.getpid(),)}
    if client is not None:
        from .cluster import ClusterBackend

        options = {"n_jobs": -1, "backend": ClusterBackend(client=client)}
    results = Parallel(return_as="generator_unordered", **options)(
        delayed(call)() for call in calls
    )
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
