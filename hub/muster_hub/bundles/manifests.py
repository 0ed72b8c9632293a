"""What counts as a manifest, and which ones a bundle may hold. No I/O."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from muster_kube.syntax.names import is_dns_subdomain
from muster_proto.kinds import key_of
from muster_proto.limits import PARCEL_BYTES, PARCEL_OBJECTS

Document = dict[str, Any]

_VERSION = re.compile(r"[a-z][a-z0-9]*")
_SET_BY_SERVERS = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


class RenderError(ValueError):
    """Its text names the object and the cause."""


def checked(manifests: Iterable[Document]) -> dict[str, bytes]:
    """Refuses what no member should be sent."""
    result: dict[str, bytes] = {}
    for manifest in manifests:
        name = title(manifest)
        if (manifest["apiVersion"], manifest["kind"]) == ("v1", "Secret"):
            raise RenderError(
                f"{name} is refused, because whoever can read a Bundle could read it. "
                "Deliver a reference instead, such as an ExternalSecret or a SealedSecret"
            )
        if name in result:
            raise RenderError(f"{name} is given twice")
        result[name] = msgspec.json.encode(manifest, order="sorted")
    size = sum(map(len, result.values()))
    if size > PARCEL_BYTES or len(result) > PARCEL_OBJECTS:
        raise RenderError(
            f"{len(result)} objects of {size:,} bytes are too much to store. The limit is "
            f"{PARCEL_OBJECTS} objects and {PARCEL_BYTES:,} bytes. Split the bundle"
        )
    return result


def title(manifest: Document) -> str:
    """Such as `Deployment.apps shop/web`. Refuses what is not a manifest."""
    meta = manifest.get("metadata")
    meta = meta if isinstance(meta, dict) else {}
    parts = {
        "apiVersion": manifest.get("apiVersion"),
        "kind": manifest.get("kind"),
        "metadata.name": meta.get("name"),
    }
    for key, value in parts.items():
        if not (isinstance(value, str) and 0 < len(value) <= 253) or value in (".", ".."):
            raise RenderError(f"an object ({parts['kind'] or 'of no kind'}) has no valid {key}")
    group, slash, version = manifest["apiVersion"].rpartition("/")
    name = f"{manifest['kind']}.{group}".removesuffix(".")
    if not (_VERSION.fullmatch(version) and (not slash or is_dns_subdomain(group))):
        raise RenderError(f"a {manifest['kind']} has no valid apiVersion")
    if not isinstance(meta.get("namespace"), str | None) or not isinstance(
        meta.get("labels") or {}, dict
    ):
        raise RenderError(f"{name} {meta['name']}: its namespace or its labels are not valid")
    return f"{name} {key_of(meta.get('namespace') or '', meta['name'])}"


def normalised(manifest: Document, namespace: str) -> Document:
    """Without what `kubectl get -o yaml` adds to an object."""
    title(manifest)
    meta = {key: value for key, value in manifest["metadata"].items() if key not in _SET_BY_SERVERS}
    if namespace and not meta.get("namespace"):
        meta["namespace"] = namespace  # A member drops it again if the kind has none.
    return {key: value for key, value in manifest.items() if key != "status"} | {"metadata": meta}
