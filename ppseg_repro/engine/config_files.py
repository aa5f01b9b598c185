"""Finds a config and resolves its `_base_` files, overrides and `own_data` into one dictionary."""

import ast
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paddleseg.cvlibs import manager
from paddleseg.cvlibs.config import merge_config_dicts

import ppseg_repro.components  # noqa: F401
from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import parse_yaml, read_yaml, refuse_unknown
from ppseg_repro.paths import CONFIGS

Settings = dict[str, Any]

DATASET_KEYS = ("train_dataset", "val_dataset", "test_dataset")
_COUNTS = ("batch_size", "iters", "save_interval")
_COMPONENTS = (*DATASET_KEYS, "model", "metric", "optimizer", "lr_scheduler")
_SECTIONS = (*_COMPONENTS, "loss", "test_config", "own_data")
_KEYS = (*_COUNTS, *_SECTIONS, "seed")


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """The file at `name`, or else the bundled config of that name."""
    written = Path(str(name).replace("\\", "/"))
    if (beside / written).is_file():
        return beside / written
    inside = written.relative_to("configs") if written.parts[:1] == ("configs",) else written
    bundled = CONFIGS / f"{str(inside).removesuffix('.yml')}.yml"
    if bundled.is_file():
        return bundled
    names = ", ".join(sorted(path.stem for path in CONFIGS.glob("*.yml")))
    raise UserError(f"There is no config at {beside / written}. The bundled ones are: {names}.")


def load_settings(path: Path, opts: Sequence[str] = ()) -> Settings:
    """The resolved config. Each of `opts` is `dotted.key=value`."""
    # The round trip unties sections that share a YAML anchor, so an override changes only one.
    settings: Settings = json.loads(json.dumps(_inherit(path, ()), default=str))
    for option in opts:
        _override(settings, option)
    settings = {key: value for key, value in settings.items() if value is not None}
    _check(settings, path)
    if "own_data" in settings:
        _use_own_data(settings)
    return settings


def _inherit(path: Path, children: tuple[Path, ...]) -> Settings:
    if path.resolve() in children:
        raise UserError(f"{path} inherits from itself through _base_.")
    settings = read_yaml(path)
    bases = settings.pop("_base_", [])
    for base in bases if isinstance(bases, list) else [bases]:
        inherited = _inherit(find_config(base, path.parent), (*children, path.resolve()))
        inherited = {key: value for key, value in inherited.items() if value is not None}
        settings = merge_config_dicts(settings, inherited)
    for section in settings.values():
        if isinstance(section, dict):
            section.pop("_inherited_", None)
    return settings


def _override(settings: Settings, option: str) -> None:
    dotted, equals, text = option.partition("=")
    if not equals:
        raise UserError(f"--opts takes key=value, such as batch_size=2, not '{option}'.")
    try:
        value = ast.literal_eval(text)  # PaddleSeg's forms: None, and lists without brackets.
    except (ValueError, SyntaxError):
        value = parse_yaml(text, f"--opts {option}")
    *parents, last = dotted.split(".")
    section: Any = settings
    try:
        for key in parents:
            section = (
                section[int(key)] if isinstance(section, list) else section.setdefault(key, {})
            )
        index = int(last) if isinstance(section, list) else last
        section[index] = list(value) if isinstance(value, tuple) else value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise UserError(f"--opts {option}: the config has no place named {dotted}.") from None


def _check(settings: Settings, path: Path) -> None:
    refuse_unknown(settings, _KEYS, f"a config key ({path})")
    for key, value in settings.items():
        if key in _COUNTS and (type(value) is not int or value < 1):
            raise UserError(f"{path}: {key} must be a whole number above 0, not {value!r}.")
        if key == "seed" and (type(value) is not int or value < 0):
            raise UserError(f"{path}: seed must be a whole number from 0 up, not {value!r}.")
        if key in _SECTIONS and not isinstance(value, dict):
            raise UserError(f"{path}: {key} must hold 'key: value' lines, not {value!r}.")
        if key in _COMPONENTS and "type" not in value:
            raise UserError(f"{path}: {key} has no 'type'.")


def _use_own_data(settings: Settings) -> None:
    """Swap the data sets for the user's, keeping the recipe's task and transforms."""
    test = settings.pop("test_dataset", {})
    train, val = settings.get("train_dataset", {}), settings.get("val_dataset", test)
    replaced = manager.DATASETS.components_dict.get(train.get("type"))
    task = train.get("task", getattr(replaced, "TASK", "masks"))
    source = {"type": "FolderDataset", "task": task, **settings.pop("own_data")}
    sections = {"train": train, "val": val}
    if {"test_images", "test_path"}.intersection(source):
        sections["test"] = val
    for mode, section in sections.items():
        transforms = section.get("transforms", [])
        settings[f"{mode}_dataset"] = {**source, "mode": mode, "transforms": transforms}
    if "num_classes" in source:
        settings.get("model", {})["num_classes"] = source["num_classes"]
