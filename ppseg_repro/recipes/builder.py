"""PaddleSeg's builder, made strict: every key must be known and every fault gives one message."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from paddleseg.cvlibs import Config, SegBuilder, manager

import ppseg_repro.components  # noqa: F401
from ppseg_repro.backend.internals import reusable_names
from ppseg_repro.data.own import ListDataset
from ppseg_repro.errors import UserError, explained
from ppseg_repro.io.yaml_files import UnknownName, refuse_unknown
from ppseg_repro.losses import WeightedCrossEntropyLoss
from ppseg_repro.weights.sources import locate
from ppseg_repro.weights.starting import load_backbone

_REGISTRIES = {
    "model": manager.MODELS,
    "train_dataset": manager.DATASETS,
    "val_dataset": manager.DATASETS,
    "test_dataset": manager.DATASETS,
    "transforms": manager.TRANSFORMS,
    "types": manager.LOSSES,
    "losses": manager.LOSSES,
}
"""What the component, or each in the list, under a config key must be."""
_LISTS = ("transforms", "types", "losses")
_EVERY_REGISTRY = (manager.BACKBONES, *_REGISTRIES.values())


class UnknownSetting(UserError):
    """A key that its component does not take, nor anything like it."""


class CrossEntropyLoss(WeightedCrossEntropyLoss):
    """Ours, under the keys of PaddleSeg's."""

    def __init__(self, weight: Sequence[float] | None = None, ignore_index: int = 255) -> None:
        super().__init__(weight, ignore_index)


# PaddleSeg's list-file reader ignores the foreground of 0/255 masks, and its cross-entropy fails
# on Paddle 3. These take the same keys.
_REPLACED = {"Dataset": ListDataset, "CrossEntropyLoss": CrossEntropyLoss}


class _ResolvedConfig(Config):
    def __init__(self, settings: dict[str, Any]) -> None:
        self.dic = settings


class StrictBuilder(SegBuilder):
    """Builds the components that a resolved config names."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(_ResolvedConfig(settings))

    def show_msg(self, name: str, cfg: Any) -> None:
        """PaddleSeg would print each section. A run saves its config."""

    def load_component_class(self, class_type: str) -> Any:
        return _component(class_type, self.comp_list, "a registered component")

    def build_component(self, cfg: Any) -> Any:
        with reusable_names():
            return self._build(cfg)

    def _build(self, cfg: Any) -> Any:
        component = self.load_component_class(cfg["type"])
        arguments = {
            key: value if key == "classes" else self._build_value(value)
            for key, value in cfg.items()
            if key != "type"
        }
        if not (arguments.get("pretrained") and component.__module__.startswith("paddleseg.")):
            return construct(component, arguments)
        # PaddleSeg's own loading unpickles freely and skips the tensors that do not fit.
        backbone = construct(component, {**arguments, "pretrained": None})
        load_backbone(backbone, locate(arguments["pretrained"]))
        return backbone

    def _build_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._build_value(item) for item in value]
        return self._build(value) if self.is_meta_type(value) else value


def construct(component: Any, arguments: Mapping[str, Any]) -> Any:
    """Call a class or factory with a config's arguments."""
    check_arguments(component, arguments)
    with explained(f"The config's {component.__name__} cannot be built"):
        return component(**arguments)


def check_components(section: Mapping[str, Any], place: str = "") -> None:
    """Check every type and key at any depth without building anything, so none goes unread."""
    for key, value in section.items():
        if key == "classes":  # Its keys are the user's own names.
            continue
        is_list = isinstance(value, list)
        if value is not None and key in _REGISTRIES and is_list != (key in _LISTS):
            raise UserError(f"{place}{key} must {'not ' * is_list}be a list.")
        for item in value if is_list else [value]:
            if value is not None and (key in _REGISTRIES or SegBuilder.is_meta_type(item)):
                _check_component(item, key, f"{place}{key}")
            if isinstance(item, dict):
                check_components(item, f"{place}{key}.")


def _check_component(section: Any, key: str, place: str) -> None:
    if not SegBuilder.is_meta_type(section):
        raise UserError(f"{place} needs the form {{type: Name, key: value}}, not {section!r}.")
    registries = [_REGISTRIES[key]] if key in _REGISTRIES else _EVERY_REGISTRY
    component = _component(section["type"], registries, f"a type for {place}")
    extra_keys = {"pretrained_classes": 2} if key == "model" else {}
    try:
        check_arguments(component, section, type=None, **extra_keys)
    except UnknownName as error:
        raise UnknownSetting(f"in {place}, {error}") from None
    except UserError as error:
        raise UserError(f"in {place}, {error}") from None


def _component(name: Any, registries: Sequence[Any], what: str) -> Any:
    known = {key: value for each in registries for key, value in each.components_dict.items()}
    refuse_unknown([str(name)], known, what)
    return _REPLACED.get(name, known[name])


def check_arguments(component: Any, arguments: Mapping[str, Any], **extra_keys: Any) -> None:
    """Refuse unknown keys, and text where the default is a switch or a number."""
    defaults = _defaults(component)
    if defaults is None:
        return
    defaults |= extra_keys
    refuse_unknown(arguments, defaults, f"a setting of {component.__name__}")
    for key, value in arguments.items():
        if isinstance(value, str) and isinstance(defaults[key], int | float):
            wanted = "true or false" if isinstance(defaults[key], bool) else "a number"
            raise UserError(f"{component.__name__}'s {key} must be {wanted}, not '{value}'.")


def _defaults(component: Any) -> dict[str, Any] | None:
    """What a component takes, following `**kwargs` up its bases. None when that is unknown."""
    is_class = inspect.isclass(component)
    defaults: dict[str, Any] = {}
    for function in [base.__init__ for base in component.__mro__] if is_class else [component]:
        parameters = inspect.signature(function).parameters.values()
        named = (each for each in parameters if each.name not in ("self", "args", "kwargs"))
        defaults = {each.name: each.default for each in named} | defaults
        if all(each.kind is not each.VAR_KEYWORD for each in parameters):
            return defaults
    return defaults if is_class else None
