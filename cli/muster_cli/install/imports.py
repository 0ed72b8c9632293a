"""Deletes what an agent imported, once it no longer takes part in multi-cluster services."""

import asyncio
from http import HTTPStatus

import msgspec

from muster_cli import progress
from muster_cli.errors import Failure
from muster_cli.install.ownership import Managed
from muster_kube.client import Client
from muster_kube.errors import ignoring
from muster_kube.resource import Model, Resource
from muster_member.delivery.sightings import FIELD_MANAGER
from muster_member.names import BUNDLE_LABEL
from muster_member.services.api import IMPORT, SERVICE, SLICE
from muster_proto.services import IMPORT_LABEL

IMPORTED = (SLICE, SERVICE, IMPORT)
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_AT_ONCE = 16
_ROUNDS = 5


class _Item(Model, frozen=True):
    metadata: Managed


class _List(Model, frozen=True):
    items: tuple[_Item, ...] | None = None


async def remove(client: Client) -> None:
    """Looks again after deleting, because the agent's last writes may still have been under way."""
    for round_ in range(_ROUNDS):
        found = [(kind, meta) for kind in IMPORTED for meta in await _imported(client, kind)]
        if not found:
            if round_:
                progress.done(f"Removed the imported services from {client.context.name}")
            return
        for start in range(0, len(found), _AT_ONCE):
            async with asyncio.TaskGroup() as tasks:
                for resource, meta in found[start : start + _AT_ONCE]:
                    tasks.create_task(_delete(client, resource, meta))
    raise Failure(
        f"imported services keep coming back on {client.context.name}. "
        "Stop the agent that writes them, and run this again"
    )


async def _imported(client: Client, resource: Resource) -> list[Managed]:
    body, labelled = b"{}", {"labelSelector": f"{IMPORT_LABEL},!{BUNDLE_LABEL}"}
    with ignoring(HTTPStatus.NOT_FOUND):  # The CRD is absent.
        body = await client.request("GET", resource.path(), params=labelled, accept=_METADATA_ONLY)
    with client.reading():
        found = [item.metadata for item in msgspec.json.decode(body, type=_List).items or ()]
    return [
        meta
        for meta in found
        if FIELD_MANAGER in meta.appliers("metadata", "labels", IMPORT_LABEL)
        and not meta.deletion_timestamp
    ]


async def _delete(client: Client, resource: Resource, meta: Managed) -> None:
    path, only = resource.path(meta.namespace, meta.name), {"preconditions": {"uid": meta.uid}}
    with ignoring(HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
        await client.request("DELETE", path, body=only)
