"""CRDs of a standard API, which a cluster may already have from someone else."""

import asyncio
from collections.abc import Sequence

import msgspec

from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_cli.install.ownership import Managed
from muster_kube.client import FIELD_MANAGER, ONLY_IF_ABSENT, Client
from muster_kube.models import CustomResourceDefinition
from muster_kube.resource import Manifest, Model

KIND = CustomResourceDefinition.resource.kind


class _Condition(Model, frozen=True):
    type: str
    status: str


class _Status(Model, frozen=True):
    conditions: tuple[_Condition, ...] | None = None


class _Found(CustomResourceDefinition, frozen=True, kw_only=True):
    metadata: Managed = msgspec.field(default_factory=Managed)
    status: _Status = _Status()


async def to_write(client: Client, definitions: Sequence[Manifest]) -> list[Manifest]:
    """Those that are absent or Muster's own. Refuses a cluster whose own would not do."""
    writable: list[Manifest] = []
    for wanted in definitions:
        meta, version = wanted["metadata"], wanted["spec"]["versions"][0]
        found = await client.get(_Found, meta["name"])
        subject = f"the CRD {meta['name']} on {client.context.name}"
        if found is None:
            writable.append({**wanted, "metadata": meta | {"resourceVersion": ONLY_IF_ABSENT}})
        elif found.metadata.deletion_timestamp:
            raise Failure(f"{subject} is being deleted. Try again when it is gone")
        # Muster's labels would still be there after someone has applied their own over it.
        elif found.metadata.appliers("spec", "versions") == {FIELD_MANAGER}:
            writable.append(wanted)
        elif not any(v.served and v.name == version["name"] for v in found.spec.versions):
            raise Failure(
                f"{subject} does not serve {version['name']}, and is not Muster's to change. "
                "Upgrade it the way it was installed, or pass --no-enable-services"
            )
    return writable


async def install(client: Client, definitions: Sequence[Manifest]) -> None:
    """Returns once the API server serves them all."""
    for manifest in await to_write(client, definitions):
        await client.apply(manifest)
    for name in (manifest["metadata"]["name"] for manifest in definitions):
        why = f"the CRD {name} is not established. See why with: kubectl describe crd {name}"
        async with deadline(60, why):
            while not _is_established(await client.get(_Found, name)):
                await asyncio.sleep(0.02)


def _is_established(found: _Found | None) -> bool:
    return found is not None and _Condition("Established", "True") in (
        found.status.conditions or ()
    )
