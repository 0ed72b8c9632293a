"""Documents as JSON or YAML, written as they arrive.

The text is ASCII. Every other character is escaped, so a parser gets it back exactly and a
terminal never acts on it.
"""

import re
from collections.abc import Sequence
from typing import Literal, TextIO

import msgspec

from muster_cli.output.documents import Document

Format = Literal["json", "yaml"]


class ListWriter:
    """One Kubernetes `List`, holding nothing between batches.

    Call `close` only when the list is whole: JSON that a failure cut short should not parse.
    """

    def __init__(self, format: Format, out: TextIO) -> None:
        self._format = format
        self._out = out
        self._started = False

    def add(self, batch: Sequence[Document]) -> None:
        if not batch:
            return
        if self._format == "json":
            # Encoded under a key, so that the items come out indented to their final depth.
            items = _json({"items": batch}).removeprefix('{\n    "items": [')
            self._out.write("," if self._started else '{\n    "apiVersion": "v1",\n    "items": [')
            self._out.write(items.removesuffix("\n    ]\n}"))
        else:
            self._out.write("" if self._started else "apiVersion: v1\nitems:\n")
            self._out.write(_yaml(batch))
        self._started = True

    def close(self) -> None:
        if not self._started:
            empty = {"apiVersion": "v1", "items": [], "kind": "List"}
            self._out.write(_json(empty) + "\n" if self._format == "json" else _yaml(empty))
        elif self._format == "json":
            self._out.write('\n    ],\n    "kind": "List"\n}\n')
        else:
            self._out.write("kind: List\n")
        self._out.flush()


def write_events(format: Format, out: TextIO, change: str, batch: Sequence[Document]) -> None:
    """One document for each object, at once. As from kubectl, a JSON event is a single line."""
    for obj in batch:
        event = {"type": change, "object": obj}
        if format == "json":
            out.write(_ascii(msgspec.json.encode(event)) + "\n")
        else:
            out.write("---\n" + _yaml(event))
    out.flush()


def write_manifests(out: TextIO, manifests: Sequence[Document]) -> None:
    out.writelines("---\n" + _yaml(manifest) for manifest in manifests)


def _json(value: object) -> str:
    return _ascii(msgspec.json.format(msgspec.json.encode(value), indent=4))


def _ascii(json: bytes) -> str:
    """JSON itself escapes only what comes before the space: not DEL, C1 or bidi controls."""
    text = json.decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return re.sub(r"[^\x00-\x7e]+", _json_escapes, text)


def _json_escapes(run: re.Match[str]) -> str:
    return "".join(rf"\u{unit}" for unit in run[0].encode("utf-16-be").hex(" ", 2).split())


def _yaml(value: object) -> str:
    from muster_cli.output.block_yaml import dump  # Slow to import, and seldom needed.

    return dump(value)
