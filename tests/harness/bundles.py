"""Makes bundles, and reads what they did."""

import json

from muster_hub.bundles.api import Bundle
from muster_kube.conditions import find
from muster_kube.models import ConfigMap
from tests.harness.waiting import eventually


def config_map(name, namespace, **data):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def bundle(name, *manifests, **spec):
    head = {"apiVersion": Bundle.resource.api_version, "kind": "Bundle", "metadata": {"name": name}}
    return head | {"spec": {"manifests": list(manifests), **spec}}


async def put(fleet, name, *manifests, **spec):
    """Creates or replaces a bundle, as GitOps would. Keys of `spec` are as in YAML."""
    await fleet.client.apply(bundle(name, *manifests, **spec), manager="test")


async def until(fleet, name, reason="Ready", *, saying="", timeout=30):
    """Waits for that reason of the Ready condition, for the current spec. Returns the Bundle."""

    async def holds():
        found = await fleet.client.get(Bundle, name)
        ready = found and find(found.status.conditions, "Ready")
        assert ready and ready.observed_generation == found.metadata.generation, found
        assert ready.reason == reason and saying in ready.message, ready
        return found

    return await eventually(holds, timeout)


async def results(fleet, name, member):
    """Each object's state and message on the member, as `muster bundle status` gives them."""
    shown = await fleet.muster("bundle", "status", name, "--member", member.name, "-o", "json")
    objects = (each for entry in json.loads(shown.out)["members"] for each in entry["objects"])
    return {each["object"]: (each["state"], each["message"]) for each in objects}


async def data_on(member, name, namespace):
    """`None` if the ConfigMap does not exist."""
    found = await member.client.get(ConfigMap, name, namespace)
    return found and found.data
