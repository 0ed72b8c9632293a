"""Reads the YAML of an agent config into text, lists and mappings."""

from typing import TypeAlias

import yaml

Value: TypeAlias = str | list["Value"] | dict[str, "Value"]

MAX_BYTES = 32 * 1024
_MAX_DEPTH = 8
_NULL = "tag:yaml.org,2002:null"


class InvalidConfig(ValueError):
    """Its text names the key and the cause."""


def read(text: str) -> dict[str, Value]:
    """Scalars stay text, so a namespace may be called `no` or `007`. Empty values are left out."""
    if len(text.encode()) > MAX_BYTES:
        raise InvalidConfig(f"it is over the limit of {MAX_BYTES} bytes")
    try:
        nodes = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.tag != _NULL]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InvalidConfig(f"it is not YAML: {line}{error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InvalidConfig(f"it is not YAML: {' '.join(str(error).split())}") from error
    if len(nodes) > 1:
        raise InvalidConfig("it holds more than one YAML document")
    document = _Reader().value(nodes[0], ()) if nodes else {}
    if not isinstance(document, dict):
        raise InvalidConfig("it must be a mapping of keys to values, such as `logLevel: info`")
    return document


class _Reader:
    def __init__(self) -> None:
        self._nodes = 0

    def value(self, node: yaml.Node, path: tuple[str, ...]) -> Value:
        self._nodes += 1
        if self._nodes > MAX_BYTES or len(path) > _MAX_DEPTH:  # Aliases can multiply, or loop.
            raise InvalidConfig(f"{'.'.join(path)}: it is nested too deeply")
        if isinstance(node, yaml.ScalarNode):
            return str(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*path, "[]")) for item in node.value if item.value != ""]
        mapping: dict[str, Value] = {}
        seen: set[str] = set()
        for key_node, item in node.value:
            key = str(key_node.value)
            if key in seen:  # Letting the last one win could silently widen what is reported.
                raise InvalidConfig(f"{'.'.join((*path, key))}: it is given twice")
            seen.add(key)
            if item.tag != _NULL:
                mapping[key] = self.value(item, (*path, key))
        return mapping
