"""YAML as people write it, with nothing in it run as code."""

import difflib
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import yaml

from ppseg_repro.errors import UserError

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 2**18, 20_000, 32
"""The limits of a file. Values and depth are counted with every alias written out."""


class UnknownName(UserError):
    """A name that is not known, nor close to one that is."""


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._depth = 0
        self._extents: dict[int, tuple[int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        _require(self._depth <= MAX_DEPTH, f"it nests deeper than {MAX_DEPTH} levels", mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        _require(not is_alias or id(node) in self._extents, "an alias holds itself", mark)
        values, depth = self._extents[id(node)] = self._extent(node)
        _require(values <= MAX_VALUES, f"it expands to more than {MAX_VALUES:,} values", mark)
        _require(depth <= MAX_DEPTH, f"it nests deeper than {MAX_DEPTH} levels", mark)
        return node

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        """How many values a node holds, a long text counting for several, and how deep."""
        if isinstance(node, yaml.ScalarNode):
            return 1 + len(node.value) // 100, 1
        pairs = node.value if isinstance(node, yaml.MappingNode) else [node.value]
        parts = [self._extents[id(child)] for pair in pairs for child in pair]
        return 1 + sum(size for size, _ in parts), 1 + max((depth for _, depth in parts), default=0)

    def scan_flow_scalar_non_spaces(self, double: bool, start_mark: Any) -> Any:
        try:
            return super().scan_flow_scalar_non_spaces(double, start_mark)
        except yaml.MarkedYAMLError as error:  # Only a backslash fails here.
            error.note = "Put a Windows path in single quotes, or write it with /."
            raise

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            _require(isinstance(key, yaml.ScalarNode), "a key must be a plain name", key.start_mark)
            is_new = str(key.value) not in seen
            _require(is_new, f"the key '{key.value}' is given twice", key.start_mark)
            seen.add(str(key.value))
        return node


def _require(condition: bool, problem: str, mark: Any) -> None:
    if not condition:
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


# YAML 1.1 reads 1e-4 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
)


def parse_yaml(source: str | bytes, origin: str | Path) -> Any:
    """The value of a YAML text. `origin` names it in messages."""
    if len(source) > MAX_BYTES:
        raise UserError(f"{origin} is past the limit of {MAX_BYTES // 1024} KiB.")
    try:
        return yaml.load(source, _Loader)
    except yaml.reader.ReaderError as error:
        raise UserError(f"{origin} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (yaml.YAMLError, ValueError) as error:  # A date such as 2024-13-01 is a ValueError.
        raise UserError(f"{origin} is not valid YAML: {error}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys and values of a YAML file."""
    with path.open("rb") as file:
        content = parse_yaml(file.read(MAX_BYTES + 1), path)
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold 'key: value' lines.")
    return content


def refuse_unknown(given: Iterable[Any], known: Collection[str], what: str) -> None:
    """Stop at the first of `given` that is not known, so that a typing slip is never ignored."""
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            if close:
                raise UserError(f"'{name}' is not {what}. Did you mean '{close[0]}'?")
            raise UnknownName(f"'{name}' is not {what}. Known: {', '.join(sorted(known))}.")
