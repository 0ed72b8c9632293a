"""YAML as kubectl understands it: `y` is true, `0644` is octal, and `12:30` and dates are text."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml.composer import Composer

_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in (
        (None, ("", "~", "null")),
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
        (math.inf, (".inf", "+.inf", "-.inf")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
} | dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0b[01]+|0o[0-7]+|0x[0-9a-f]+|0|[1-9][0-9]{0,19})", re.IGNORECASE)
_FLOAT = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class _Loader(Composer, yaml.CSafeLoader):
    """Composes in Python, because deep nesting overflows the stack of the composer in C."""

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        is_plain = kind is yaml.ScalarNode and implicit[0]
        return "plain" if is_plain else super().resolve(kind, value, implicit)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):  # An anchor may be defined again.
            self.anchors.pop(getattr(event, "anchor", ""), None)
        return super().compose_node(parent, index)

    def mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        """Keys are text, and a merge overrides the keys before it."""
        result: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, value = (self.construct_object(n, deep=True) for n in (key_node, value_node))
            if (key_node.tag, key) == ("plain", "<<"):
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    result |= merged
            elif isinstance(key, str | int | float):
                result[key if isinstance(key, str) else json.dumps(key)] = value
            else:
                raise ValueError(f"the key on line {key_node.start_mark.line + 1} needs quotes")
        return result


def number(text: str) -> int | float:
    """A whole number is an integer, however it is written."""
    return int(value) if (value := float(text)).is_integer() and abs(value) < 2**53 else value


def _plain(_: _Loader, node: yaml.ScalarNode) -> Any:
    text = node.value
    if text in _WORDS:
        return _WORDS[text]
    digits = text if text.startswith("_") else text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    return number(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def _binary(loader: _Loader, node: yaml.ScalarNode) -> str:
    return loader.construct_yaml_binary(node).decode()


_Loader.add_constructor("plain", _plain)
_Loader.add_constructor(_TAG + "map", _Loader.mapping)
_Loader.add_constructor(_TAG + "binary", _binary)


def load_all(text: str) -> Iterator[Any]:
    # Files that have been joined each bring their own byte order mark.
    return yaml.load_all(re.sub("(?m)^\ufeff", "", text), _Loader)
