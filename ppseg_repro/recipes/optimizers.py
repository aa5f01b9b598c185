"""Builds a config's optimiser and schedule, refusing what PaddleSeg would pass over."""

import math
from typing import Any

import paddle
from paddleseg.utils import logger

from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.recipes.builder import StrictBuilder, check_arguments
from ppseg_repro.weights.record import Settings

_PADDLE_END_RATE = 1e-4


def build_optimizer(settings: Settings, model: paddle.nn.Layer) -> paddle.optimizer.Optimizer:
    """The config's optimiser for `model`, with its learning rate schedule."""
    _check_groups(settings["optimizer"].get("custom_cfg") or [], model)
    _check_schedule(settings["lr_scheduler"])
    builder = StrictBuilder(settings)
    builder.__dict__["model"] = model  # Where SegBuilder caches the model it optimises.
    level, logger.log_level = logger.log_level, 0  # It would print each parameter's rate.
    try:
        return builder.optimizer
    finally:
        logger.log_level = level


def _check_groups(groups: list[dict[str, Any]], model: paddle.nn.Layer) -> None:
    names = [name for name, _ in model.named_parameters()]
    if not (isinstance(groups, list) and all(isinstance(group, dict) for group in groups)):
        raise UserError("custom_cfg must be a list such as [{name: backbone, lr_mult: 0.1}].")
    for group in groups:
        refuse_unknown(group, ("name", "lr_mult", "weight_decay_mult"), "a custom_cfg setting")
        if not any(group["name"] in name for name in names):
            raise UserError(f"custom_cfg's '{group['name']}' is in no parameter's name.")


def _check_schedule(section: dict[str, Any]) -> None:
    refuse_unknown([section["type"]], paddle.optimizer.lr.__all__, "a type for lr_scheduler")
    schedule = getattr(paddle.optimizer.lr, section["type"])
    check_arguments(schedule, section, type=None, warmup_iters=0, warmup_start_lr=0)
    rate = section.get("learning_rate", 1)
    if not (isinstance(rate, int | float) and 0 < rate < math.inf):
        raise UserError(f"learning_rate must be a number above 0, not {rate!r}.")
    end = section.get("end_lr", _PADDLE_END_RATE) if section["type"] == "PolynomialDecay" else 0
    if end > rate:
        raise UserError(f"The rate would rise from {rate} to {end}. Lower lr_scheduler.end_lr.")
