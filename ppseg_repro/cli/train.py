"""Train a model from a config."""

import argparse
import os
from dataclasses import fields
from pathlib import Path

from ppseg_repro.cli.model_options import add_config_arguments, add_device_arguments, positive
from ppseg_repro.cli.process import prepare_for_paddle

# Flags that stand for a config key, so that the saved config tells the whole recipe.
_CONFIG_FLAGS = {
    "iters": "iters",
    "batch_size": "batch_size",
    "learning_rate": "lr_scheduler.learning_rate",
    "save_interval": "save_interval",
    "seed": "seed",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add = parser.add_argument
    add_config_arguments(parser, required=True)
    add("--iters", type=positive, help="training steps")
    add("--batch_size", type=positive, help="samples a step, in each process")
    add("--learning_rate", type=float)
    add("--seed", type=int, help="default: the config's, or 0")
    add("--save_dir", type=Path, help="default: output/<config name>")
    add("--save_interval", type=positive, help="steps between checkpoints (config's, or 1000)")
    add("--log_iters", type=positive, default=10, help="steps between log lines (default: 10)")
    add("--keep_checkpoint_max", type=positive, default=5, help="default: 5")
    add("--resume_model", type=Path, help="an iter_N folder, or a run's folder for its newest")
    add("--overwrite", action="store_true", help="replace the run that --save_dir holds")
    add("--do_eval", action="store_true", default=True, help="validate at each save (default)")
    add("--no_eval", action="store_false", dest="do_eval")
    add("--use_vdl", action="store_true", default=True, help="write VisualDL records (default)")
    add("--no_vdl", action="store_false", dest="use_vdl")
    add("--use_ema", action="store_true", help="validate and keep a moving average of the weights")
    add("--num_workers", type=int, help="data processes (default: 4 on CUDA, 0 on the CPU)")
    add_device_arguments(parser)
    add(
        "--precision",
        choices=["fp32", "fp16"],
        help="default: fp16 on CUDA; on the CPU fp32, with bfloat16 for a transformer's products",
    )
    add("--amp_level", choices=["O1", "O2"], default="O1", help="how much runs in fp16")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    prepare_for_paddle()
    from ppseg_repro.backend.device import select_device
    from ppseg_repro.recipes.recipe import Recipe
    from ppseg_repro.training.loop import TrainOptions, train

    given = vars(args)
    opts = [
        f"{key}={given[flag]}" for flag, key in _CONFIG_FLAGS.items() if given[flag] is not None
    ]
    schedule = Recipe(args.config, args.opts).settings.get("lr_scheduler", {})
    if args.learning_rate and schedule.get("end_lr", 0) == schedule.get("learning_rate"):
        opts.append(f"lr_scheduler.end_lr={args.learning_rate}")  # A constant rate stays constant.
    recipe = Recipe(args.config, [*args.opts, *opts])
    device = select_device(
        args.device, args.stock_kernels, args.threads, args.precision, args.amp_level
    )
    if args.save_dir is None:
        args.save_dir = _folder_of(args.resume_model) or Path("output") / recipe.name
    args.num_workers = 4 * device.is_gpu if args.num_workers is None else max(args.num_workers, 0)
    train(
        recipe,
        device,
        TrainOptions(**{each.name: given[each.name] for each in fields(TrainOptions)}),
    )


def _folder_of(resumed: Path | None) -> Path | None:
    """A resumed run goes on where it is."""
    is_checkpoint = resumed and (resumed / "state.json").exists()
    return resumed and Path(os.path.normpath(resumed / ".." if is_checkpoint else resumed))
