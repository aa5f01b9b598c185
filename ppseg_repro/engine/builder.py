"""PaddleSeg's builder, made strict: every key must be known and every fault gives one message."""

import inspect
from typing import Any

from paddleseg.cvlibs import Config, SegBuilder
from paddleseg.utils import logger as paddleseg_logger
from paddleseg.utils.utils import download_pretrained_model

import ppseg_repro.components  # noqa: F401
from ppseg_repro.engine.config_files import Settings
from ppseg_repro.engine.weights import load_weights
from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import refuse_unknown

# PaddleSeg's list-file reader ignores the foreground of 0/255 masks; ours takes the same keys.
_REPLACED = {"Dataset": "ListDataset"}


class _ResolvedConfig(Config):
    def __init__(self, settings: Settings) -> None:
        self.dic = settings


class StrictBuilder(SegBuilder):
    """Builds the components that a resolved config names."""

    def __init__(self, settings: Settings) -> None:
        paddleseg_logger.log_level = 0  # It would print each section; a run saves its config.
        super().__init__(_ResolvedConfig(settings))

    def load_component_class(self, class_type: str) -> Any:
        known = [name for registry in self.comp_list for name in registry.components_dict]
        refuse_unknown([class_type], known, "a registered component type")
        return super().load_component_class(_REPLACED.get(class_type, class_type))

    def build_component(self, cfg: Any) -> Any:
        if not self.is_meta_type(cfg):
            raise UserError(f"The config needs a 'type' in {cfg!r}.")
        component = self.load_component_class(cfg["type"])
        arguments = {key: self._build_value(value) for key, value in cfg.items() if key != "type"}
        if component.__module__.startswith("ppseg_repro") or not arguments.get("pretrained"):
            return construct(component, arguments)
        # PaddleSeg's own loading unpickles freely and skips the tensors that do not fit.
        source = str(arguments.pop("pretrained"))
        layer = construct(component, arguments)
        load_weights(layer, download_pretrained_model(source) if "://" in source else source)
        return layer

    def _build_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._build_value(item) for item in value]
        return self.build_component(value) if self.is_meta_type(value) else value


def construct(component: Any, arguments: dict[str, Any]) -> Any:
    """Call a class or factory with a config's arguments."""
    name = component.__name__
    if (known := _argument_names(component)) is not None:
        refuse_unknown(arguments, known, f"a setting of {name}")
    try:
        return component(**arguments)
    except (AssertionError, TypeError, ValueError) as error:
        raise UserError(f"The config's {name} cannot be built: {error}") from None


def _argument_names(component: Any) -> set[str] | None:
    """The names a component takes, following `**kwargs` up its bases. None when that is unknown."""
    chain = [base.__init__ for base in component.__mro__] if inspect.isclass(component) else []
    names: set[str] = set()
    for function in chain or [component]:
        parameters = inspect.signature(function).parameters.values()
        names |= {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}
        if all(each.kind is not each.VAR_KEYWORD for each in parameters):
            return names - {"self"}
    return names - {"self", "args"} if chain else None
