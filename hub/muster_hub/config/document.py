"""Reads the YAML of an agent config into text, lists and mappings."""

from typing import TypeAlias

import yaml

Value: TypeAlias = str | list["Value"] | dict[str, "Value"] | None

MAX_BYTES = 32 * 1024
_MAX_DEPTH = 8
_STANDARD_TAGS = "tag:yaml.org,2002:"
_NULL = f"{_STANDARD_TAGS}null"


class InvalidConfig(ValueError):
    """Its text names the key and the cause."""


def read(text: str) -> dict[str, Value]:
    """Scalars stay text, so a namespace may be called `no` or `007`. An empty value is None."""
    if len(text.encode()) > MAX_BYTES:
        raise InvalidConfig(f"it is over the limit of {MAX_BYTES} bytes")
    try:
        nodes = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.tag != _NULL]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InvalidConfig(f"it is not YAML: {line}{error.problem}") from error
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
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
            raise _invalid(path, "it is nested too deeply")
        if not node.tag.startswith(_STANDARD_TAGS):  # As the selector `!canary` would be.
            raise _invalid(path, f"YAML reads {node.tag!r} as a tag. Put the value in quotes")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag == _NULL else _text(node, path) or None
        if isinstance(node, yaml.SequenceNode):
            # An unquoted `null` in a list is a name: dropping it would report that namespace.
            items = (self.value(item, (*path, "[]")) or item.value for item in node.value)
            return [item for item in items if item != ""]
        mapping: dict[str, Value] = {}
        for key_node, item in node.value:
            key = _text(key_node, path)
            if key in mapping:  # Letting the last one win could silently widen what is reported.
                raise _invalid((*path, key), "it is given twice")
            mapping[key] = self.value(item, (*path, key))
        return mapping


def _text(node: yaml.Node, path: tuple[str, ...]) -> str:
    """Stripped, because a block scalar ends in a newline that nobody means."""
    if not isinstance(node.value, str):
        raise _invalid(path, "a key must be text")
    if not "".join(node.value.split()).isprintable():
        raise _invalid(path, f"{node.value!r} has a character that cannot be printed")
    return node.value.strip()


def _invalid(path: tuple[str, ...], cause: str) -> InvalidConfig:
    keys = (key if key.isprintable() else repr(key) for key in path)
    return InvalidConfig(f"{'.'.join(keys) or 'the top level'}: {cause}")
