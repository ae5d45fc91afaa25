"""joblib's Dask backend, made to end when the cluster fails."""

import asyncio
from typing import Any

from joblib._dask import DaskDistributedBackend


class ClusterBackend(DaskDistributedBackend):
    """joblib never hears of a task that the cluster itself gave up, and would wait for ever."""

    def submit(self, func: Any, callback: Any = None) -> Any:
        future = super().submit(func, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        if isinstance(out, BaseException):
            raise ConnectionError(f"the Dask cluster gave up a trial: {out}")
        return super().retrieve_result_callback(out)

    async def _collect(self) -> None:
        collecting = asyncio.ensure_future(super()._collect())
        while not collecting.done():
            await asyncio.wait([collecting], timeout=0.5)
            if self.client.status != "running" and self._callbacks:
                collecting.cancel()
                self._callbacks.popitem()[1](ConnectionError("the scheduler is gone"))
                return
