"""Run jobs on local cores or on a Dask cluster, behind one interface.

>>> with open_workers(workers=1) as pool:
...     pool.map(pow, [(2, 3), (3, 2)])
[8, 9]
"""

import logging
import signal
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import loky
from threadpoolctl import threadpool_limits

from feint.compiled import cache
from feint.extras import require
from feint.models._checks import whole

Result = TypeVar("Result")
Job = tuple[Any, ...]

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """`count` workers. A job is a tuple of arguments; it and its result must pickle."""

    count: int
    executor: Executor | None = None  # Without one, jobs run in this process.

    def completed(
        self, function: Callable[..., Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[int, Result]]:
        """Yield each job's index and result as it ends. Jobs are read only as workers need them."""
        waiting = enumerate(jobs)
        if self.executor is None:
            yield from ((index, function(*job)) for index, job in waiting)
            return
        running: dict[Future[Result], int] = {}
        while True:
            for index, job in islice(waiting, 2 * self.count - len(running)):
                running[self.executor.submit(function, *job)] = index
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()

    def map(self, function: Callable[..., Result], jobs: Iterable[Job]) -> list[Result]:
        """The results, in the order of the jobs."""
        results = dict(self.completed(function, jobs))
        return [results[index] for index in range(len(results))]

    def in_order(self, function: Callable[..., Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """The same, one by one. Few results are held at once, so a slow job delays the rest."""
        running: deque[Future[Result]] = deque()
        for job in jobs:
            if self.executor is None:
                yield function(*job)
                continue
            running.append(self.executor.submit(function, *job))
            if len(running) > 2 * self.count:
                yield running.popleft().result()
        yield from (future.result() for future in running)


@contextmanager
def open_workers(workers: int | None = None, cluster: str | None = None) -> Iterator[Workers]:
    """Use `workers` local cores (default: all), or the Dask scheduler at the address `cluster`.

    Each worker has one BLAS thread, so results do not depend on where a job runs.
    """
    if cluster is not None and workers is not None:
        raise ValueError("Give workers or cluster, not both: a cluster has its own workers.")
    count = loky.cpu_count() if workers is None else whole("workers", workers)
    with _local(count) if cluster is None else _cluster(cluster) as opened:
        yield opened


@contextmanager
def here_or_on(cluster: str | None) -> Iterator[Workers]:
    """Run jobs in this process, unless there is a `cluster`."""
    with nullcontext(Workers(1)) if cluster is None else _cluster(cluster) as opened:
        yield opened


@contextmanager
def _local(count: int) -> Iterator[Workers]:
    if count == 1:
        with threadpool_limits(1):
            yield Workers(1)
        return
    # Unlike the standard pool, loky's needs no `__main__` guard and ships a script's own classes.
    one_thread = dict.fromkeys(_THREAD_SETTINGS, "1")
    executor = loky.ProcessPoolExecutor(count, initializer=_start_worker, env=one_thread)
    if not cache.folder().exists():
        cache.announce()
    try:
        yield Workers(count, executor)
    except BrokenExecutor as broken:
        raise ChildProcessError(
            "A worker process died, most often for lack of memory. Try fewer workers."
        ) from broken
    finally:
        executor.shutdown(kill_workers=True)


def _start_worker() -> None:
    """Leave notes and Ctrl-C to the parent, which owns the terminal."""
    logging.getLogger("feint").setLevel(logging.ERROR)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    dask = require("distributed", extra="distributed", purpose="A cluster")

    class OneThread(dask.WorkerPlugin):  # type: ignore[misc, name-defined]
        name = f"feint-one-thread-{uuid.uuid4().hex}"  # Another run may share the cluster.

        def setup(self, worker: Any) -> None:
            import scipy.linalg  # noqa: F401  (Only a library that is loaded can be limited.)

            # The runs on a worker share one limit, which the last of them lifts.
            if not hasattr(worker, "feint_limit"):
                worker.feint_limit = threadpool_limits(1), set()
            worker.feint_limit[1].add(self.name)

        def teardown(self, worker: Any) -> None:
            limit, runs = worker.feint_limit
            runs.discard(self.name)
            if not runs:
                limit.restore_original_limits()
                del worker.feint_limit

    try:
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as refusal:
        raise ConnectionError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from refusal
    with client:
        threads = client.nthreads()
        if not threads:
            raise ConnectionError(f"The cluster has no workers. Run `dask worker {address}`.")
        for worker, version in client.run(_kernel_version, on_error="return").items():
            if version != _kernel_version():
                raise ImportError(f"The worker {worker} lacks this version of feint. Install it.")
        client.register_plugin(OneThread())
        try:
            yield Workers(sum(threads.values()), client.get_executor(pure=False))
        except (dask.KilledWorker, CancelledError) as lost:
            raise ConnectionError(f"The cluster at {address} lost a job: {lost}") from lost
        finally:
            with suppress(OSError):  # The scheduler may be gone.
                client.unregister_worker_plugin(OneThread.name)


def _kernel_version() -> str:
    return cache.folder().name
