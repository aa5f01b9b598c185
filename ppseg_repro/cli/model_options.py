"""The flags that the commands which build a model share."""

import argparse
from typing import TYPE_CHECKING

from ppseg_repro.cli.process import prepare_for_paddle

if TYPE_CHECKING:
    from ppseg_repro.backend.device import Device
    from ppseg_repro.recipes.trained import Trained


def positive(text: str) -> int:
    """A flag's value that counts something."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_config_arguments(parser: argparse.ArgumentParser, required: bool) -> None:
    """`-c` and `--opts`."""
    default = " (default: the one recorded with the weights)" * (not required)
    parser.add_argument(
        "-c", "--config", required=required, help=f"a file or a bundled name{default}"
    )
    parser.add_argument(
        "--opts", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="overrides"
    )


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    """Where to compute."""
    parser.add_argument("--device", help="cpu, gpu or gpu:N (default: CUDA when there is one)")
    parser.add_argument("--threads", type=positive, help="CPU threads (default: all cores)")
    parser.add_argument(
        "--stock_kernels", action="store_true", help="use Paddle's own, slower CPU kernels"
    )


def device_from(args: argparse.Namespace) -> "Device":
    """What `add_inference_arguments` asks for."""
    from ppseg_repro.backend.device import select_device

    return select_device(args.device, args.stock_kernels, args.threads, args.precision)


def add_weights_arguments(parser: argparse.ArgumentParser) -> None:
    """Which trained model."""
    add_config_arguments(parser, required=False)
    parser.add_argument(
        "--model_path",
        help="weights, a checkpoint, a run's folder, a shipped model or a task (default: config's)",
    )


def add_inference_arguments(parser: argparse.ArgumentParser, precision: str | None = None) -> None:
    """The flags of val and predict."""
    add_weights_arguments(parser)
    add_device_arguments(parser)
    parser.add_argument(
        "--precision",
        choices=["fp32", "bf16"],
        default=precision,
        help=f"of a transformer's products on the CPU (default: {precision or 'bf16 if it can'})",
    )
    parser.add_argument(
        "--own_scale", action="store_true", help="do not bring photos to training's scale"
    )
    group = parser.add_argument_group("multi-scale and flips")
    group.add_argument(
        "--aug_eval", "--aug_pred", action="store_true", help="implied by the three flags below"
    )
    group.add_argument("--scales", type=float, nargs="+", help="such as 0.5 1.0 1.5")
    group.add_argument("--flip_horizontal", action="store_true")
    group.add_argument("--flip_vertical", action="store_true")


def trained_from(args: argparse.Namespace) -> "Trained":
    """The model that the flags name, with those of scales and flips in its `test_config`."""
    prepare_for_paddle()
    from ppseg_repro.recipes.trained import Trained

    views = {flag: vars(args).get(flag) for flag in ("scales", "flip_horizontal", "flip_vertical")}
    flags = {"aug_eval": vars(args).get("aug_eval") or any(views.values()), **views}
    flags["own_scale"] = vars(args).get("own_scale")
    chosen = [f"test_config.{flag}={value}" for flag, value in flags.items() if value]
    return Trained.find(args.config, args.model_path, [*args.opts, *chosen])
