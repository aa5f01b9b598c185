"""YAML as people write it, with nothing in it run as code."""

import difflib
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import yaml

from ppseg_repro.errors import UserError


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return node


# YAML 1.1 reads 1e-4 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
)


def parse_yaml(source: str | bytes, origin: str | Path) -> Any:
    """The value of a YAML text. `origin` names it in messages."""
    try:
        return yaml.load(source, _Loader)
    except yaml.reader.ReaderError as error:
        raise UserError(f"{origin} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (yaml.YAMLError, ValueError) as error:  # A date such as 2024-13-01 is a ValueError.
        hint = "\nPut a Windows path in single quotes, or write it with /." * (
            "escape" in str(error)
        )
        raise UserError(f"{origin} is not valid YAML: {error}{hint}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys and values of a YAML file."""
    content = parse_yaml(path.read_bytes(), path)
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold 'key: value' lines.")
    return content


def refuse_unknown(given: Iterable[Any], known: Collection[str], what: str) -> None:
    """Stop at the first of `given` that is not known, so that a typing slip is never ignored."""
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f"Did you mean '{close[0]}'?" if close else f"Known: {', '.join(sorted(known))}."
            raise UserError(f"'{name}' is not {what}. {hint}")
