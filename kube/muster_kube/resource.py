"""Where a kind lives in the API, and the base of typed JSON objects."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Self
from urllib.parse import quote

import msgspec

Manifest = Mapping[str, Any]
"""A whole object as YAML or JSON gives it, for code that passes it on without reading it."""


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        """Derives the plural as Kubernetes does for its built-in kinds."""
        name = manifest["kind"].lower()
        if name == "endpoints":
            plural = name
        elif name.endswith("y"):
            plural = f"{name[:-1]}ies"
        else:
            plural = f"{name}es" if name.endswith("s") else f"{name}s"
        return cls(manifest["apiVersion"], manifest["kind"], plural)

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        parts = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += [self.plural, quote(name, safe=""), subresource]
        return "/".join(filter(None, parts))


class Model(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """A part of an object. Fields that a model does not declare are dropped on reading."""


class Metadata(Model, kw_only=True, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()


class Object(Model, kw_only=True, frozen=True):
    resource: ClassVar[Resource]
    metadata: Metadata = msgspec.field(default_factory=Metadata)

    def manifest(self) -> dict[str, Any]:
        head = {"apiVersion": self.resource.api_version, "kind": self.resource.kind}
        return head | dict(msgspec.json.decode(msgspec.json.encode(self)))
