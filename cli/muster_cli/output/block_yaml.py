"""JSON values as YAML in kubectl's layout.

PyYAML decides how each key and scalar is written. They repeat from object to object, so that is
remembered, and only the nesting is done here: PyYAML's own walk takes five times as long.
"""

import re
from functools import lru_cache

import yaml

# Go drops each _ before it reads a number.
_NUMBER = (
    r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|0[bBoOxX]\w+)$"
    r"|[-+.0-9][-+.\w]*_[-+.\w]*$"
)
_SEQUENCES = (list, tuple)


class _Dumper(yaml.CSafeDumper):
    pass


# PyYAML would leave these strings bare, and Kubernetes would read booleans and numbers.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"[yYnN]$"), None)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(_NUMBER), None)


def dump(value: object) -> str:
    return _block(value, "\n") + "\n"


def _block(value: object, margin: str) -> str:
    """`margin` is the line break and the indentation before each line but the first."""
    if isinstance(value, dict):
        inner, entries = margin + "  ", []
        for key, item in value.items():
            if item and isinstance(item, dict):
                text = inner + _block(item, inner)
            elif item and isinstance(item, _SEQUENCES):
                text = margin + _block(item, margin)
            else:
                text = " " + _block(item, inner)
            entries.append(_key(key).replace("\n", margin) + text)
        return margin.join(entries) or "{}"
    if isinstance(value, _SEQUENCES):
        return margin.join(["- " + _block(item, margin + "  ") for item in value]) or "[]"
    return _scalar(value).replace("\n", margin)


@lru_cache(maxsize=1024)
def _key(key: str) -> str:
    return _dumped({key: 0}).removesuffix(" 0\n")


@lru_cache(maxsize=8192, typed=True)
def _scalar(value: object) -> str:
    return _dumped([value]).removeprefix("- ").removesuffix("\n")


def _dumped(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, width=2**30)
