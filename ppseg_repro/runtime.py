"""What the machine offers: its processor, its cores, and a place to cache compiled code."""

import math
import os
import platform
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

_QUEUED_PER_WORKER = 4
_MOST_STREAMS = 4


def processor_name() -> str:
    """On Linux with its family and widest vectors, as virtual machines give only a brand."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", text, flags=re.MULTILINE))
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else "no AVX2"
    return f"{fields['model name']} (family {fields.get('cpu family')}, {vectors})"


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def streams_for(threads: int) -> int:
    """How many predictions share the threads evenly. More would wait for the interpreter."""
    return math.gcd(threads, _MOST_STREAMS)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set variables that a library reads, and then give the host program its own back."""
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)


class OrderedPool[R]:
    """Threads whose results come back in order, and that run only a few jobs ahead of them.

    So no output depends on the number of workers, and memory does not grow with the jobs.
    """

    def __init__(self, workers: int | None = None, jobs_each: int = _QUEUED_PER_WORKER) -> None:
        self._workers, self._jobs_each = workers or usable_cores(), jobs_each
        self._pool: ThreadPoolExecutor | None = None
        self._running: deque[Future[R]] = deque()

    def submit(self, work: Callable[..., R], *arguments: Any) -> Iterator[R]:
        """Start a job, and give the results that have to be waited for to make room."""
        self._pool = self._pool or ThreadPoolExecutor(self._workers)
        self._running.append(self._pool.submit(work, *arguments))
        return self._finished(leave=self._workers * self._jobs_each)

    def drain(self) -> Iterator[R]:
        """The results that are still to come."""
        yield from self._finished(leave=0)
        self.stop()

    def stop(self) -> None:
        """End the threads, without starting what is queued."""
        if self._pool:
            self._pool.shutdown(wait=True, cancel_futures=True)
            self._pool = None

    def _finished(self, leave: int) -> Iterator[R]:
        try:
            while len(self._running) > leave:
                result = self._running[0].result()
                self._running.popleft()
                yield result
        except BaseException:
            self.stop()
            raise


def in_parallel[T, R](
    work: Callable[[T], R], items: Iterable[T], workers: int | None = None
) -> Iterator[R]:
    """Like `map`, on an `OrderedPool`."""
    pool: OrderedPool[R] = OrderedPool(workers)
    try:
        for item in items:
            yield from pool.submit(work, item)
        yield from pool.drain()
    finally:
        pool.stop()


def cached_jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached beside the source, or else in the user's cache folder, or else not.

    The cache is keyed by source file: it misses a change to a function called from another.
    """
    import numba  # Slow to import, and counting cores does not need it.

    def compile_lazily(function: Callable[..., Any]) -> Any:
        try:
            kernel = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither place is writable.
            return numba.njit(**options)(function)
        if cache := getattr(kernel, "_cache", None):
            cache.load_overload = partial(_load_without_compiler, cache.load_overload)
        return kernel

    return compile_lazily


def _load_without_compiler(load: Callable[..., Any], signature: Any, context: Any) -> Any:
    """Numba would first import all that it can compile. Cached code needs only its runtime."""
    from numba.core.runtime import rtsys

    context.refresh = partial(rtsys.initialize, context)  # Under the compiler's global lock.
    try:
        return load(signature, context)
    finally:
        del context.refresh
