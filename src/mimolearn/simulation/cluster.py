"""Running calls on a Dask cluster."""

import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

WORKER_SECONDS = 10  # that an empty cluster gets to start its first worker
_POLL_SECONDS = 0.5  # between looks at whether the scheduler is still there
_CALLS_A_THREAD = 2  # one runs while the next travels; more would overshoot an early stop


def completed_on(client: Any, calls: Iterator[Callable[[], Any]]) -> Generator[Any, None, None]:
    """The results of `calls`, as they finish. A call is taken only when there is room for it.

    Calls carry their arguments, so the scheduler can hand a dead worker's calls to another.
    """
    running: set[Any] = set()
    finished: SimpleQueue[Any] = SimpleQueue()
    try:
        with _failures_in_one_line():
            room = _CALLS_A_THREAD * _threads(client)
        while True:
            with _failures_in_one_line():
                for call in islice(calls, room - len(running)):
                    future = client.submit(_outcome, call, pure=False)
                    future.add_done_callback(finished.put)
                    running.add(future)
                if not running:
                    return
                batch = _next_finished(client, finished)
                outcomes = client.gather(batch)
            running.difference_update(batch)
            for outcome in outcomes:
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome
    finally:
        for future in running:
            future.release()


def worker_memory(client: Any) -> int:
    """Bytes that the largest worker has; 0 if none has a limit."""
    workers = client.scheduler_info()["workers"].values()
    return max((each["memory_limit"] or 0 for each in workers), default=0)


def _threads(client: Any) -> int:
    if not client.nthreads():  # an adaptive cluster starts workers only when it has a task
        try:
            client.submit(int, pure=False).result(timeout=WORKER_SECONDS)
        except TimeoutError:
            raise TimeoutError(f"it has no worker after {WORKER_SECONDS} s") from None
    return max(sum(client.nthreads().values()), 1)


def _next_finished(client: Any, finished: SimpleQueue[Any]) -> list[Any]:
    """Wait for one future or more. A client that has closed would never report them."""
    while client.status == "running":
        with suppress(Empty):
            first = finished.get(timeout=_POLL_SECONDS)
            return [first, *(finished.get() for _ in range(finished.qsize()))]
    raise ConnectionError("the scheduler is gone")


def _outcome(call: Callable[[], Any]) -> Any:
    """Return the call's own error, so that any error of a future is the cluster's."""
    try:
        return call()
    except Exception as error:
        error.add_note(f"On the Dask worker:\n{traceback.format_exc()}")
        return error


@contextmanager
def _failures_in_one_line() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ConnectionError(f"the Dask cluster failed: {error}") from error
