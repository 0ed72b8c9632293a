"""Reads manifests from files, folders and standard input, as kubectl does."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from muster_cli.bundles import dialect
from muster_cli.errors import Failure
from muster_hub.bundles.manifests import Document, RenderError, title
from muster_proto.limits import PARCEL_BYTES

_SUFFIXES = (".yaml", ".yml", ".json")
# Room for comments and indentation around the largest bundle.
_FILE_BYTES = 8 * PARCEL_BYTES


def read_manifests(sources: Sequence[str], *, recursive: bool) -> list[Document]:
    manifests: list[Document] = []
    for source in sources:
        for name, data in _files(source, recursive=recursive):
            try:
                manifests += _flattened(_documents(data))
            except RecursionError as error:
                raise Failure(f"{name}: it is nested too deeply") from error
            except (yaml.YAMLError, ValueError, TypeError, KeyError) as error:
                why = " ".join(str(error).split()).replace('in "<unicode string>",', "at")
                raise Failure(f"{name}: {why}") from error
    # As when the command before a pipe has failed. With prune, it would delete everything.
    if not manifests:
        raise Failure(f"there is no manifest in {', '.join(sources)}. Nothing was changed")
    return manifests


def _files(source: str, *, recursive: bool) -> Iterator[tuple[str, bytes]]:
    paths = [Path(source)]
    try:
        if source != "-" and paths[0].is_dir():
            found = paths[0].rglob("*") if recursive else paths[0].iterdir()
            paths = sorted(path for path in found if path.suffix in _SUFFIXES and path.is_file())
        for path in paths:
            with sys.stdin.buffer if source == "-" else path.open("rb") as file:
                name, data = (
                    "standard input" if source == "-" else str(path),
                    file.read(_FILE_BYTES + 1),
                )
            if len(data) > _FILE_BYTES:
                raise Failure(
                    f"{name} is too large: a bundle holds {PARCEL_BYTES:,} bytes. Split it"
                )
            yield name, data
    except OSError as error:
        raise Failure(f"cannot read {error.filename or source}: {error.strerror}") from error


def _documents(data: bytes) -> list[Any]:
    text = data.decode(json.detect_encoding(data))
    try:
        return list(_json_stream(text))
    except json.JSONDecodeError:
        return [_as_json(document) for document in dialect.load_all(text)]


def _json_stream(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(parse_constant=int)  # NaN is no number to Kubernetes either.
    while text := text.lstrip():
        document, end = decoder.raw_decode(text)
        yield document
        text = text[end:]


def _as_json(document: Any) -> Any:
    """Aliases are written out, but only up to the limit."""
    pieces, size = [], 0
    for piece in json.JSONEncoder(ensure_ascii=False, allow_nan=False).iterencode(document):
        pieces.append(piece)
        if (size := size + len(piece)) > 2 * PARCEL_BYTES:
            raise ValueError(f"it is too large: a bundle holds {PARCEL_BYTES:,} bytes. Split it")
    return json.loads("".join(pieces), parse_float=dialect.number)


def _flattened(documents: list[Any]) -> Iterator[Document]:
    for document in documents:
        if document in (None, {}):
            continue
        if not isinstance(document, dict):
            raise RenderError("it holds something that is not a Kubernetes object")
        kind = str(document.get("kind"))
        if kind.endswith("List") and isinstance(document.get("items", 0), list | None):
            # The items of a typed list, as from an API server, do not repeat their kind.
            implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
            items = document["items"] or []
            yield from _flattened([implied | i if isinstance(i, dict) else i for i in items])
        else:
            title(document)
            yield document
