"""DINOv2 (Oquab et al. 2023), a vision transformer that was pretrained without labels."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.models.blocks.transformer import (
    AdaptedLinear,
    Block,
    GivenWeights,
    TokenMap,
    TokenNorm,
    Tuning,
)
from ppseg_repro.models.encoders.layout import padded
from ppseg_repro.models.layers import Resize, size_of
from ppseg_repro.weights.files import State, read_state
from ppseg_repro.weights.sources import checksum_of, locate
from ppseg_repro.weights.state import CHECKSUM, check_fit

PUBLISHED = "lvd142m"
PATCH, TABLE_SIDE, MAPS = 14, 37, 4
_TILE_CELLS = 64


class Size(NamedTuple):
    """A transformer's channels and blocks."""

    width: int
    depth: int


SIZES = {"small": Size(384, 12), "base": Size(768, 12)}


@manager.BACKBONES.add_component
class DINOv2(GivenWeights):
    """[DINOv2](https://arxiv.org/abs/2304.07193), for RGB normalised as for ImageNet.

    From N×3×H×W it returns four maps at the stride `cell`, sizes rounded up: the normalised
    tokens after each quarter of its blocks.

    Args:
        size: "small" or "base".
        cell: the side of the pixels that one token covers: 8, 16 or 32. The photo is resized so
            that those fill a patch of 14.
        tuning: "adapters" trains only low-rank adapters, and "full" every weight.
        rank: that of the adapters.
        frozen_blocks: how many of the first blocks get no adapters.
        pretrained: "lvd142m" for the published weights, or a folder that holds a
            `model.safetensors` of their form. With None, all start at random and are trained.
    """

    def __init__(
        self,
        size: str = "small",
        cell: int = 16,
        tuning: str = "adapters",
        rank: int = 16,
        frozen_blocks: int = 0,
        in_channels: int = 3,
        pretrained: str | None = PUBLISHED,
    ) -> None:
        super().__init__()
        refuse_unknown([size], SIZES, "a size of DINOv2")
        refuse_unknown([tuning], ("adapters", "full"), "a way of tuning DINOv2")
        width, depth = SIZES[size]
        if cell not in (8, 16, 32) or in_channels != 3:
            raise UserError("DINOv2 takes 3 input channels, and a cell of 8, 16 or 32 pixels.")
        if rank < 1 or not 0 <= frozen_blocks <= depth * (tuning == "adapters"):
            raise UserError(
                f"DINOv2's rank must be 1 or more. frozen_blocks is from 0 to {depth} with "
                "adapters, and 0 with full tuning."
            )
        self.feat_channels, self.feat_strides = [width] * MAPS, [cell] * MAPS
        self.cell = self.size_multiple = cell
        self.largest_tile = _TILE_CELLS * cell
        rest = Tuning(weights=tuning == "full" or pretrained is None)
        state = self._weights(size, pretrained, is_frozen=not rest.weights)
        self.resize = Resize()
        filters, bias = _pair(state, "embeddings.patch_embeddings.projection")
        self.embed = AdaptedLinear(filters.reshape(width, -1).T, bias, rest)
        first, table = np.split(state["embeddings.position_embeddings"], [1], axis=1)
        self.hold("class_token", state["embeddings.cls_token"] + first, rest.weights)
        self.hold("table", table[0].T.reshape(1, width, TABLE_SIDE, TABLE_SIDE), rest.weights)
        adapted = rest if rest.weights else Tuning(rank=rank)
        self.blocks = nn.LayerList(
            _block(state, f"encoder.layer.{index}", adapted if index >= frozen_blocks else rest)
            for index in range(depth)
        )
        self.to_map = TokenMap(TokenNorm(*_pair(state, "layernorm"), rest))
        self._last_positions: dict[tuple[int, ...], Tensor] = {}

    @staticmethod
    def builds_on_pretrained(settings: Mapping[str, Any]) -> bool:
        """Whether weights that were trained with these settings need the pretrained ones too."""
        return settings.get("tuning", "adapters") == "adapters"

    def _weights(self, size: str, pretrained: str | None, is_frozen: bool) -> State:
        shapes = _shapes(*SIZES[size])
        if pretrained is None:
            return {name: _random(name, shape) for name, shape in shapes.items()}
        folder = Path(pretrained).expanduser()
        named = folder / "model.safetensors" if folder.is_dir() else pretrained
        path = locate(f"dinov2_{size}" if pretrained == PUBLISHED else named)
        state = read_state(path)
        state.pop("embeddings.mask_token", None)
        check_fit(shapes, state, path, f"DINOv2 {size}", "Check the backbone's `size`.")
        if is_frozen:
            digest = np.frombuffer(checksum_of(path), np.uint8).astype(np.int32)
            self.register_buffer(CHECKSUM, paddle.to_tensor(digest))
        return state

    def forward(self, x: Tensor) -> list[Tensor]:
        x = padded(x, self.cell)
        rows, columns = (side // self.cell for side in size_of(x))
        x = self.resize(x, [rows * PATCH, columns * PATCH])
        patches = x.reshape([-1, 3, rows, PATCH, columns, PATCH]).transpose([0, 2, 4, 1, 3, 5])
        x = self.embed(patches.reshape([-1, rows * columns, 3 * PATCH**2]))
        x = x.astype("float32") + self._positions(rows, columns)
        x = paddle.concat([paddle.zeros_like(x[:, :1]) + self.class_token, x], axis=1)
        maps = []
        for index, block in enumerate(self.blocks, 1):
            x = block(x)
            if index % (len(self.blocks) // MAPS) == 0:
                maps.append(self.to_map(x, [rows, columns]))
        return maps

    def _positions(self, rows: int, columns: int) -> Tensor:
        """1×tokens×C. A frozen table is resampled only when the size changes."""
        is_kept = paddle.in_dynamic_mode() and not self.embed.is_tuned
        # Paddle 2.6 cannot trace `:=`.
        last = self._last_positions.get((rows, columns)) if is_kept else None
        if last is not None:
            return last
        # For a side of 1 Paddle takes the first entry. The middle one of three is the right one.
        top, left = (rows + 1) // rows - 1, (columns + 1) // columns - 1
        table = F.interpolate(self.table, [rows + 2 * top, columns + 2 * left], mode="bicubic")
        table = paddle.slice(table, [2, 3], [top, left], [top + rows, left + columns])
        positions = table.reshape([1, self.feat_channels[0], -1]).transpose([0, 2, 1])
        if is_kept:
            self._last_positions = {(rows, columns): positions.contiguous()}
        return positions


def _pair(state: State, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Taken out of the state, so that their memory serves the next layer."""
    return state.pop(f"{name}.weight"), state.pop(f"{name}.bias")


def _block(state: State, prefix: str, tuning: Tuning) -> Block:
    def linear(*names: str, gain: str | None = None) -> AdaptedLinear:
        weights, biases = zip(*(_pair(state, f"{prefix}.{name}") for name in names), strict=True)
        # OpenCV transposes several times faster than NumPy.
        matrix = cv2.transpose(np.concatenate(weights, dtype=np.float32))
        scale = state[f"{prefix}.{gain}.lambda1"] if gain else None
        return AdaptedLinear(matrix, np.concatenate(biases), tuning, scale)

    norm = partial(TokenNorm, tuning=tuning)
    return Block(
        norm(*_pair(state, f"{prefix}.norm1")),
        linear(*(f"attention.attention.{part}" for part in ("query", "key", "value"))),
        linear("attention.output.dense", gain="layer_scale1"),
        norm(*_pair(state, f"{prefix}.norm2")),
        linear("mlp.fc1"),
        linear("mlp.fc2", gain="layer_scale2"),
    )


def _shapes(width: int, depth: int) -> dict[str, tuple[int, ...]]:
    """The tensors of the published files."""
    block = {
        **{f"attention.attention.{part}": (width, width) for part in ("query", "key", "value")},
        "attention.output.dense": (width, width),
        "mlp.fc1": (4 * width, width),
        "mlp.fc2": (width, 4 * width),
        "norm1": (width,),
        "norm2": (width,),
    }
    layers = {
        "embeddings.patch_embeddings.projection": (width, 3, PATCH, PATCH),
        "layernorm": (width,),
        **{f"encoder.layer.{i}.{name}": each for i in range(depth) for name, each in block.items()},
    }
    return {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + TABLE_SIDE**2, width),
        **{
            f"encoder.layer.{i}.layer_scale{n}.lambda1": (width,)
            for i in range(depth)
            for n in "12"
        },
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
    }


def _random(name: str, shape: tuple[int, ...]) -> np.ndarray:
    if len(shape) > 1:
        return paddle.normal(0, 0.02, list(shape)).numpy()
    return np.full(shape, not name.endswith(".bias"), np.float32)
