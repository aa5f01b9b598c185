"""Convert the u2net.pth or u2netp.pth that U2-Net's authors released."""

import argparse
from pathlib import Path

from ppseg_repro.cli.process import prepare_for_paddle


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    parser.add_argument("source", type=Path, help="the authors' .pth file")
    parser.add_argument("--save_path", type=Path, help="default: output/<its name>.safetensors")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    prepare_for_paddle()
    from ppseg_repro.recipes.u2net_import import import_u2net

    destination = args.save_path or Path("output") / f"{args.source.stem}.safetensors"
    model = import_u2net(args.source, destination)
    print(f"Wrote all {len(model.state_dict())} tensors to {destination}.")
    print("Give it as --model_path. It records the authors' preprocessing.")
