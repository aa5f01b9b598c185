"""The flags that the commands which build a model share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppseg_repro.recipes.recipe import Recipe


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--config", required=True, help="a config file or a bundled name")
    parser.add_argument(
        "--opts", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="overrides"
    )


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, gpu or gpu:N (default: CUDA when there is one)")
    parser.add_argument("--threads", type=positive, help="CPU threads (default: all cores)")
    parser.add_argument(
        "--stock_kernels", action="store_true", help="use Paddle's own, slower CPU kernels"
    )


def add_inference_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--model_path",
        help="weights, a checkpoint or a run's folder (default: the config's shipped weights)",
    )
    add_device_arguments(parser)
    group = parser.add_argument_group("multi-scale and flips")
    group.add_argument(
        "--aug_eval", "--aug_pred", action="store_true", help="implied by the three flags below"
    )
    group.add_argument("--scales", type=float, nargs="+", help="such as 0.5 1.0 1.5")
    group.add_argument("--flip_horizontal", action="store_true")
    group.add_argument("--flip_vertical", action="store_true")


def inference_recipe(args: argparse.Namespace) -> "Recipe":
    """The recipe, with the multi-scale and flip flags in its `test_config`."""
    from ppseg_repro.recipes.recipe import Recipe

    flags = ("aug_eval", "scales", "flip_horizontal", "flip_vertical")
    chosen = [f"test_config.{flag}={getattr(args, flag)}" for flag in flags if getattr(args, flag)]
    return Recipe(args.config, [*args.opts, *chosen, *["test_config.aug_eval=True"] * bool(chosen)])
