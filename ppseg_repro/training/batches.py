"""The stream of training batches.

A batch depends only on the seed, the step and the process's rank. So a resumed run sees the same
data as an unbroken one, with any number of workers, and checkpoints need no random state.
"""

import random
from collections.abc import Generator
from contextlib import closing
from functools import lru_cache
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from ppseg_repro.backend.workers import loaded_by_workers
from ppseg_repro.errors import UserError, explained

_FIELDS = ("img", "label")


def derive_seed(seed: int, purpose: str, *position: int) -> int:
    """A 31-bit seed of its own for each purpose and position in a run."""
    entropy = [seed, int.from_bytes(purpose.encode(), "big"), *position]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)


def seed_numpy(seed: int) -> None:
    """Seed the two global generators that transforms and initialisers draw from."""
    random.seed(seed)
    np.random.seed(seed)


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, size: int) -> NDArray[np.int64]:
    return np.random.default_rng(derive_seed(seed, "order", epoch)).permutation(size)


class Batches(paddle.io.Dataset):
    """One process's batches for a range of steps, counted from 0."""

    def __init__(
        self, dataset: Any, batch_size: int, seed: int, steps: range, rank: int = 0, ranks: int = 1
    ) -> None:
        self._dataset, self._batch_size, self._seed = dataset, batch_size, seed
        self._steps, self._rank, self._ranks = steps, rank, ranks

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> dict[str, Any]:
        step = self._steps[index]
        try:
            with explained("train_dataset and its transforms fail on a sample"):
                return self._batch(step)
        except UserError as error:
            # An exception in one of Paddle's workers would reach the user as a traceback.
            return {field: np.zeros(1, np.float32) for field in _FIELDS} | {"error": str(error)}

    def _batch(self, step: int) -> dict[str, NDArray[Any]]:
        first = (step * self._ranks + self._rank) * self._batch_size
        seed_numpy(derive_seed(self._seed, "augmentation", first))
        samples = []
        for position in range(first, first + self._batch_size):
            epoch, place = divmod(position, len(self._dataset))
            order = _epoch_order(self._seed, epoch, len(self._dataset))
            samples.append(self._dataset[int(order[place])])
        if len(sizes := {sample["img"].shape[1:] for sample in samples}) > 1:
            raise UserError(
                f"One batch holds images of the sizes {sorted(sizes)}. Add a crop or a Resize to "
                "train_dataset's transforms, or use batch_size 1."
            )
        return {field: np.stack([sample[field] for sample in samples]) for field in _FIELDS}

    def tensors(self, workers: int) -> Generator[dict[str, paddle.Tensor], None, None]:
        """The batches on the device. Workers make them ahead of time."""
        if not workers:
            for index in range(len(self)):
                batch = _checked(self[index])
                yield {field: paddle.to_tensor(batch[field]) for field in _FIELDS}
            return
        with closing(loaded_by_workers(self, workers)) as batches:
            yield from map(_checked, batches)


def _checked(batch: dict[str, Any]) -> dict[str, Any]:
    if "error" in batch:
        raise UserError(batch["error"])
    return batch
