"""Finds a config and resolves its `_base_` files, overrides and `own_data` into one dictionary."""

import ast
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import parse_yaml, read_yaml, refuse_unknown
from ppseg_repro.paths import CONFIGS
from ppseg_repro.recipes.builder import check_components

Settings = dict[str, Any]

DATASET_KEYS = ("train_dataset", "val_dataset", "test_dataset")
_LOWEST = {"batch_size": 1, "iters": 1, "save_interval": 1, "seed": 0}
_COMPONENTS = (*DATASET_KEYS, "model", "metric", "optimizer", "lr_scheduler")
_SECTIONS = (*_COMPONENTS, "loss", "test_config", "own_data")
_INHERITED = "_inherited_"


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """The file at `name`, or else the bundled config of that name."""
    written = Path(str(name).replace("\\", "/")).expanduser()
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
    settings = _plain(_inherit(path, ()))
    for option in opts:
        _override(settings, option)
    try:
        refuse_unknown(settings, (*_LOWEST, *_SECTIONS), "a config key")
        settings = {key: value for key, value in settings.items() if value is not None}
        _check(settings)
        if "own_data" in settings:
            _use_own_data(settings)
            _check(settings)
    except UserError as error:
        # Far from any known key, it is more likely left over from a base's type than mistyped.
        left_over = "is not a setting" in str(error) and "Known:" in str(error)
        hint = f" To drop a base's keys, put `{_INHERITED}: false` in the section." * left_over
        raise UserError(f"{path}: {error}{hint}") from None
    return settings


def _plain(value: Any) -> Any:
    """A copy that JSON can hold, in which sections that shared a YAML anchor are separate."""

    def unmarked(section: Settings) -> Settings:
        return {key: item for key, item in section.items() if key != _INHERITED}

    return json.loads(json.dumps(value, default=str), object_hook=unmarked)


def _inherit(path: Path, children: tuple[Path, ...]) -> Settings:
    if path.resolve() in children:
        raise UserError(f"{path} inherits from itself through _base_.")
    settings = read_yaml(path)
    bases = settings.pop("_base_", None) or []
    for base in bases if isinstance(bases, list) else [bases]:
        inherited = _inherit(find_config(base, path.parent), (*children, path.resolve()))
        settings = _merge(settings, _plain(inherited))
    return settings


def _merge(child: Any, base: Any) -> Any:
    """PaddleSeg's rule: sections merge key by key, unless marked `_inherited_: false`."""
    if isinstance(child, dict) and isinstance(base, dict) and child.get(_INHERITED, True):
        return base | {key: _merge(value, base.get(key)) for key, value in child.items()}
    return child


def _override(settings: Settings, option: str) -> None:
    dotted, equals, text = option.partition("=")
    if not equals:
        raise UserError(f"--opts takes key=value, such as batch_size=2, not '{option}'.")
    try:
        value = ast.literal_eval(text)  # PaddleSeg's forms: None, and lists without brackets.
    except (SyntaxError, TypeError, ValueError):
        value = parse_yaml(text, f"--opts {option}")
    *parents, last = dotted.split(".")
    section: Any = settings
    try:
        for key in parents:
            section = (
                section[int(key)] if isinstance(section, list) else section.setdefault(key, {})
            )
        section[int(last) if isinstance(section, list) else last] = _plain(value)
    except (AttributeError, IndexError, TypeError, ValueError):
        raise UserError(f"--opts {option}: the config has no place named {dotted}.") from None


def _check(settings: Settings) -> None:
    for key, value in settings.items():
        if key in _LOWEST and (type(value) is not int or value < _LOWEST[key]):
            raise UserError(f"{key} must be a whole number from {_LOWEST[key]} up, not {value!r}.")
        if key in _SECTIONS and not isinstance(value, dict):
            raise UserError(f"{key} must hold 'key: value' lines, not {value!r}.")
    # Under own_data, a data set's section may hold just its transforms.
    typeless = DATASET_KEYS if "own_data" in settings else ()
    for key in (key for key in _COMPONENTS if key in settings):
        if key in typeless and "type" not in settings[key]:
            refuse_unknown(settings[key], ["transforms"], f"a setting of {key} beside own_data")
        elif not isinstance(settings[key].get("type"), str):
            raise UserError(f"{key} has no 'type' among {', '.join(settings[key])}.")
        elif key in (*DATASET_KEYS, "model"):
            check_components({key: settings[key]})
    refuse_unknown(settings.get("loss", {}), ("types", "coef"), "a setting of loss")
    check_components(settings.get("loss", {}), "loss.")


def _use_own_data(settings: Settings) -> None:
    """Swap the data sets for the user's, keeping the recipe's task and transforms."""
    own, test = settings.pop("own_data"), settings.pop("test_dataset", {})
    if misplaced := {"mode", "transforms"}.intersection(own):
        raise UserError(f"{min(misplaced)} belongs in train_dataset or val_dataset, not own_data.")
    train, val = settings.pop("train_dataset", {}), settings.pop("val_dataset", test)
    original = train or val  # A classical operator has no training set.
    replaced = manager.DATASETS.components_dict.get(original.get("type"))
    task = original.get("task", getattr(replaced, "TASK", "masks"))
    is_listed = any(key.endswith("_path") for key in own)
    source = {"type": "ListDataset" if is_listed else "FolderDataset", "task": task} | own
    for mode in _own_splits(own):
        transforms = (train if mode == "train" else val).get("transforms", [])
        settings[f"{mode}_dataset"] = {**source, "mode": mode, "transforms": transforms}
    if "num_classes" in own:
        settings.get("model", {})["num_classes"] = own["num_classes"]


def _own_splits(own: Settings) -> list[str]:
    """Data that is only to be scored needs no training files."""
    named = [
        split
        for split in ("val", "test")
        if {f"{split}_images", f"{split}_masks", f"{split}_path"}.intersection(own)
    ]
    if named and not {"images", "masks", "train_path"}.intersection(own):
        return named
    return ["train", "val", *["test"] * ("test" in named)]
