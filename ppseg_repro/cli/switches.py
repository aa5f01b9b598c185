"""Flags that settle a question which a command otherwise checks for itself."""

import argparse


def add_switch(parser: argparse.ArgumentParser, name: str, yes: str, no: str) -> None:
    """`--name` and `--no_name`, with their help. With neither the value is None."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(f"--{name}", action="store_true", default=None, help=yes)
    group.add_argument(f"--no_{name}", action="store_false", default=None, dest=name, help=no)
