"""Turns a revision into the manifests for one member. No I/O."""

import copy
import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import jsonpatch
import jsonpointer
import msgspec

from muster_hub.bundles.api import Content, Override
from muster_hub.bundles.manifests import Document, RenderError, checked, normalised, title
from muster_proto.limits import MANIFEST_DEPTH, PARCEL_BYTES

_VARIABLE = re.compile(r"\$\{member\.(name|labels\.[A-Za-z0-9][-A-Za-z0-9_./]*)\}")
# jsonpatch lets Python's own errors through for some operations that make no sense.
_PATCH_ERRORS = (
    jsonpatch.JsonPatchException,
    jsonpointer.JsonPointerException,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
)


Variant = tuple[tuple[int, ...], tuple[tuple[str, str | None], ...]]
"""All that a member's manifests depend on: which overrides apply, and each variable's value."""


class Revision:
    def __init__(self, content: Content) -> None:
        self.content = content
        self.encoded = msgspec.json.encode(content, order="sorted")
        self.id = hashlib.sha256(self.encoded).hexdigest()[:10]
        self._variables = sorted(set(_VARIABLE.findall(self.encoded.decode())))
        self._problems: dict[Variant, str] = {}

    def variant(self, member: str, labels: Mapping[str, str]) -> Variant:
        numbered = enumerate(self.content.overrides)
        known = {"name": member} | {f"labels.{key}": value for key, value in labels.items()}
        return (
            tuple(n for n, override in numbered if override.member_selector.matches(labels)),
            tuple((variable, known.get(variable)) for variable in self._variables),
        )

    def problem(self, variant: Variant) -> str:
        if variant not in self._problems:
            try:
                render(self, variant)
                self._problems[variant] = ""
            except RenderError as error:
                self._problems[variant] = str(error)
        return self._problems[variant]


@lru_cache(maxsize=32)
def render(revision: Revision, variant: Variant) -> dict[str, bytes]:
    """Each manifest as JSON, by its title."""
    content, values = revision.content, dict(variant[1])
    manifests, patcher = [], _Patcher()
    for manifest in content.manifests:
        declared = normalised(manifest, content.namespace)
        try:
            patched = declared
            for override in map(content.overrides.__getitem__, variant[0]):
                if _targets(override, declared):
                    _check_depth((patched, override.patch, *override.json_patch))
                    patched = patcher.overridden(patched, override)
            _check_depth(patched)
            manifests.append(_substituted(patched, values))
        except RenderError as error:
            raise RenderError(f"{title(declared)}: {error}") from error
        except RecursionError as error:
            why = f"it is nested too deeply. The limit is {MANIFEST_DEPTH} levels"
            raise RenderError(f"{title(declared)}: {why}") from error
    return checked(manifests)


def _targets(override: Override, manifest: Document) -> bool:
    target, meta = override.target, manifest["metadata"]
    return (
        target.kind == manifest["kind"]
        and target.name in ("", meta["name"])
        and target.namespace in ("", meta.get("namespace") or "default")
    )


class _Patcher:
    """For one member's manifests. It counts what is copied: each copy may double an object."""

    def __init__(self) -> None:
        self._copied = 0

    def overridden(self, manifest: Document, override: Override) -> Document:
        try:
            patched = copy.deepcopy(_merged(manifest, override.patch))
            # A value that one operation adds, a later one may change in place.
            for operation in copy.deepcopy(override.json_patch):
                if operation.get("op") == "copy":
                    self._count(
                        jsonpointer.resolve_pointer(patched, operation.get("from", ""), None)
                    )
                patched = jsonpatch.apply_patch(patched, [operation], in_place=True)
        except _PATCH_ERRORS as error:
            raise RenderError(f"an override cannot be applied: {str(error)[:200]}") from error
        if not isinstance(patched, dict):
            raise RenderError("an override leaves no object")
        return patched

    def _count(self, value: object) -> None:
        self._copied += len(msgspec.json.encode(value))
        if self._copied > PARCEL_BYTES:
            raise ValueError(f"overrides may copy at most {PARCEL_BYTES:,} bytes")


def _merged(value: Any, patch: Any) -> Any:
    """A JSON merge patch, in which `null` removes a key and a list replaces a list."""
    if not isinstance(patch, dict):
        return patch
    old = value if isinstance(value, dict) else {}
    merged = old | {key: _merged(old.get(key), change) for key, change in patch.items()}
    return {key: item for key, item in merged.items() if patch.get(key, True) is not None}


def _check_depth(value: Any, levels: int = MANIFEST_DEPTH) -> None:
    if levels < 0:
        raise RecursionError
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            _check_depth(item, levels - 1)


def _substituted(value: Any, values: Mapping[str, str | None]) -> Any:
    def look_up(match: re.Match[str]) -> str:
        if (found := values[match[1]]) is None:
            raise RenderError(f"the member has no label {match[1].removeprefix('labels.')}")
        return found

    if isinstance(value, str):
        return _VARIABLE.sub(look_up, value)
    if isinstance(value, dict):
        return {key: _substituted(item, values) for key, item in value.items()}
    return [_substituted(item, values) for item in value] if isinstance(value, list) else value
