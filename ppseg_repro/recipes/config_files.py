"""Finds a config and resolves its `_base_` files, overrides and `own_data` into one dictionary."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from paddleseg.cvlibs import manager

from ppseg_repro.data.scans import own_scans
from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import Classes
from ppseg_repro.io.yaml_files import MAX_DEPTH, parse_yaml, read_yaml, refuse_unknown
from ppseg_repro.paths import CONFIGS
from ppseg_repro.recipes.builder import UnknownSetting, check_components
from ppseg_repro.weights.record import Settings

DATASET_KEYS = ("train_dataset", "val_dataset", "test_dataset")
OWN_TYPES = ("FolderDataset", "ListDataset", "Dataset", "ScanFolder")
SCALINGS = ("Normalize", "DivideByMax")
"""The transforms that set a photo's values."""
ALLOWANCES = ("shared_photos", "shrinking", "other_size")
"""What a config's `allow` may let pass."""
_MOST_BASES = 64
_LOWEST = {"batch_size": 1, "iters": 1, "save_interval": 1, "seed": 0}
_COMPONENTS = (*DATASET_KEYS, "model", "metric", "optimizer", "lr_scheduler")
_SECTIONS = (*_COMPONENTS, "loss", "test_config", "own_data", "cross_validation")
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


def load_settings(path: Path, opts: Sequence[str] = (), given: Settings | None = None) -> Settings:
    """The resolved config of a file, or of what it has `given`. `opts` are `dotted.key=value`."""
    settings = _plain(_inherit(path, (), []) if given is None else given)
    if any(option.startswith("own_data") for option in opts):
        _drop_folds_of_other_data(settings)
    for option in opts:
        _override(settings, option)
    try:
        refuse_unknown(settings, (*_LOWEST, *_SECTIONS, "allow"), "a config key")
        settings = {key: value for key, value in settings.items() if value is not None}
        _check(settings)
        if "own_data" in settings:
            _use_own_data(settings)
            _check(settings)
    except UnknownSetting as error:  # It is more likely left over from a base's type than mistyped.
        hint = f"To drop a base's keys, put `{_INHERITED}: false` in the section."
        raise UserError(f"{path}: {error} {hint}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return settings


def test_time_transforms(settings: Settings, split: str | None = None) -> list[Settings] | None:
    """Those of the "val" or "test" set. Any other photo gets val_dataset's, as in PaddleSeg.

    A set that lists none gets the other's, or else training's own scaling of the values.
    """
    keys = [f"{each}_dataset" for each in (split, "val", "test") if f"{each}_dataset" in settings]
    listed = (settings[key]["transforms"] for key in keys if settings[key].get("transforms"))
    trained = settings.get("train_dataset", {}).get("transforms") or []
    scalings = [each for each in trained if each["type"] in SCALINGS]
    return next(listed, scalings) if keys or "cross_validation" in settings else None


def allowances(settings: Settings) -> list[str]:
    """The config's `allow`, which is one name or a list."""
    names = settings.get("allow", [])
    return [str(name) for name in names] if isinstance(names, list) else str(names).split(",")


def _plain(value: Any) -> Any:
    """A copy that JSON can hold, in which sections that shared a YAML anchor are separate."""

    def unmarked(section: Settings) -> Settings:
        return {key: item for key, item in section.items() if key != _INHERITED}

    return json.loads(json.dumps(value, default=str), object_hook=unmarked)


def _inherit(path: Path, children: tuple[Path, ...], read: list[Path]) -> Settings:
    read.append(path)
    if len(read) > _MOST_BASES:
        raise UserError(f"{read[0]} is past the limit of {_MOST_BASES} files through _base_.")
    if path.resolve() in children:
        raise UserError(f"{path} inherits from itself through _base_.")
    settings = read_yaml(path)
    bases = settings.pop("_base_", None) or []
    for base in bases if isinstance(bases, list) else [bases]:
        inherited = _inherit(find_config(base, path.parent), (*children, path.resolve()), read)
        if "own_data" in settings:
            _drop_folds_of_other_data(inherited)
        settings = _merge(settings, _plain(inherited))
    return settings


def _drop_folds_of_other_data(base: Settings) -> None:
    """How a recipe divides its own set must not decide how the user's is divided."""
    if "own_data" not in base and "type" in (base.get("train_dataset") or {}):
        base.pop("cross_validation", None)


def _merge(child: Any, base: Any) -> Any:
    """PaddleSeg's rule: sections merge key by key, unless marked `_inherited_: false`."""
    if isinstance(child, dict) and isinstance(base, dict) and child.get(_INHERITED, True):
        return base | {key: _merge(value, base.get(key)) for key, value in child.items()}
    return child


def _override(settings: Settings, option: str) -> None:
    dotted, equals, text = option.partition("=")
    if not equals:
        raise UserError(f"--opts takes key=value, such as batch_size=2, not '{option}'.")
    with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        # PaddleSeg's forms: None, and lists without brackets.
        text = json.dumps(ast.literal_eval(text), default=str, ensure_ascii=False)
    value = parse_yaml(text, f"--opts {dotted}")
    *parents, last = dotted.split(".", MAX_DEPTH)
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
    refuse_unknown(allowances(settings), ALLOWANCES, "something to allow")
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
    if getattr(replaced, "AXES", 2) == 3:
        own = own_scans(own)
        source = {"type": "ScanFolder"} | own
        sizes = {
            "in_channels": own["modalities"],
            "num_classes": Classes.parse(own["classes"]).names,
        }
        settings.get("model", {}).update({key: len(each) for key, each in sizes.items()})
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
