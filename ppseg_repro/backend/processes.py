"""The processes of one run under `paddle.distributed.launch`."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import paddle
import paddle.distributed as dist

from ppseg_repro.backend.workers import STOP_SIGNALS
from ppseg_repro.runtime import environment


class Processes:
    """This process's place among its peers. A plain run is a group of one."""

    def __init__(self, on_gpu: bool = False) -> None:
        self.count: int = dist.get_world_size()
        self.rank: int = dist.get_rank()
        self._writer_jobs = 0
        if self.count > 1:
            backend = {} if on_gpu else {"PADDLE_DISTRI_BACKEND": "gloo"}  # Even in a CUDA build.
            # The threads that it starts hold the signals for good.
            with environment(**backend), _signals_held():
                dist.init_parallel_env()

    @property
    def is_writer(self) -> bool:
        """Whether this process validates, logs and saves."""
        return self.rank == 0

    def on_writer(self, job: Callable[[], None]) -> None:
        """Run `job` in the writer while the others wait, however long: an exchange times out."""
        if self.is_writer:
            job()
        if self.count == 1:
            return
        self._writer_jobs += 1
        store = paddle.base.core.create_or_get_global_tcp_store()
        while True:
            with _signals_held():
                if store.add("writer_jobs", int(self.is_writer)) >= self._writer_jobs:
                    break
            time.sleep(0.05)
        self.any(False)  # The store lives in the writer, which must not leave before the others.

    def share_weights(self, model: paddle.nn.Layer) -> None:
        """Give every process the writer's weights: equal seeds do not bind unequal cards."""
        for tensor in model.state_dict().values() if self.count > 1 else ():
            dist.broadcast(tensor, src=0)

    def average(self, tensors: list[paddle.Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.count == 1:
            return
        with paddle.no_grad():
            flat = paddle.concat([each.astype("float32").reshape([-1]) for each in tensors])
            dist.all_reduce(flat)
            parts = paddle.split(flat / self.count, [int(each.size) for each in tensors])
            for tensor, part in zip(tensors, parts, strict=True):
                paddle.assign(part.reshape(tensor.shape).astype(tensor.dtype), tensor)

    def any(self, flag: bool) -> bool:
        """Whether the flag is set in any process. Every process waits here for the others."""
        if self.count == 1:
            return flag
        votes = paddle.full([1], float(flag))
        self.average([votes])
        return bool(votes > 0)


@contextmanager
def _signals_held() -> Iterator[None]:
    """Paddle's store fails when a signal interrupts it, and the launcher stops a run with three."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
