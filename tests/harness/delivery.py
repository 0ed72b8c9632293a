"""Looks at delivery from the member's side."""

import json
import secrets

from muster_kube.models import ConfigMap
from muster_member.delivery.ledger import Ledger, ledger_name
from muster_member.names import NAMESPACE
from tests.harness.bundles import config_map, data_on, put
from tests.harness.waiting import eventually


async def until_data(member, name, namespace, data):
    """`None` waits for the ConfigMap to go."""

    async def has_data():
        assert await data_on(member, name, namespace) == data
        return True

    await eventually(has_data)


async def edit(member, name, namespace, changes, *, by="an-admin"):
    await member.client.request(
        "PATCH",
        ConfigMap.resource.path(namespace, name),
        params={"fieldManager": by},
        body=changes,
        content_type="application/merge-patch+json",
    )


async def uids(member, namespace):
    """Of its ConfigMaps, by name."""
    found = (each.metadata for each in await member.client.list(ConfigMap, namespace))
    return {meta.name: meta.uid for meta in found if meta.name != "kube-root-ca.crt"}


async def read(member, path):
    return json.loads(await member.client.request("GET", path))


async def until_ledger(member, name, holds=lambda _: True):
    async def is_stored():
        stored = await member.client.get(ConfigMap, ledger_name(name), NAMESPACE)
        return stored and holds(Ledger.read(stored))

    await eventually(is_stored)


async def caught_up(fleet, member, namespace):
    """Delivers a new `marker-*`. By then the agent has been over all that it held before."""
    name = f"marker-{secrets.token_hex(3)}"
    await put(fleet, name, config_map(name, namespace))
    await until_ledger(member, name, lambda ledger: ledger.holdings)


def is_write(request):
    """Of a delivered object or a ledger. Markers, and the agent's other business, do not count."""
    own = f"/namespaces/{NAMESPACE}/" in request.path and "/parcel-" not in request.path
    return request.method != "GET" and not own and "marker-" not in request.path


def is_delete(request):
    return request.method == "DELETE" and is_write(request)


async def job_completion(member):
    """The conditions of a Job that has completed. Kubernetes 1.30 refuses one that others need."""
    types = ["Complete"] if await member.is_oldest() else ["SuccessCriteriaMet", "Complete"]
    return [{"type": each, "status": "True"} for each in types]
