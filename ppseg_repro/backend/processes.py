"""The processes of one run under `paddle.distributed.launch`."""

import paddle
import paddle.distributed as dist


class Processes:
    """This process's place among its peers. A plain run is a group of one."""

    def __init__(self) -> None:
        self.count: int = dist.get_world_size()
        self.rank: int = dist.get_rank()
        if self.count > 1:
            dist.init_parallel_env()

    @property
    def is_writer(self) -> bool:
        return self.rank == 0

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
