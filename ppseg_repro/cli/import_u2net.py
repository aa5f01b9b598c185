"""Convert the u2net.pth or u2netp.pth that U2-Net's authors released. Needs PyTorch."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="the authors' .pth file")
    parser.add_argument("--save_path", type=Path, help="default: output/<its name>.safetensors")


def run(args: argparse.Namespace) -> None:
    from ppseg_repro.recipes.u2net_import import AUTHORS_CONFIGS, import_u2net

    destination = args.save_path or Path("output") / f"{args.source.stem}.safetensors"
    model = import_u2net(args.source, destination)
    print(f"Wrote all {len(model.state_dict())} tensors to {destination}.")
    print(
        f"Give it as --model_path with -c {AUTHORS_CONFIGS[type(model)]}, "
        "which has the authors' preprocessing."
    )
