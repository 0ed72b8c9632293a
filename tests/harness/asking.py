"""The Python client against a test's fleet, and definitions of custom kinds."""

import asyncio
import contextlib
import json

import pytest

from muster_cli import client
from muster_kube.errors import ApiError
from muster_kube.resource import Resource
from tests.harness.waiting import eventually
from tests.harness.watching import running

ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def client_of(fleet, kubeconfig=None):
    """Shares its cache of certificates with the fleet's commands."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", fleet.environment["XDG_CACHE_HOME"])
        return client.Fleet(kubeconfig or fleet.cluster.target.kubeconfig, fleet.cluster.name)


async def names(asking, kind, **where):
    return [item.object.metadata.name async for item in asking.list(kind, client.Where(**where))]


class Mirror:
    """What a watch has said, by member and name. It refuses an event that cannot follow."""

    def __init__(self):
        self.objects = {}
        self.listed = asyncio.Event()
        self.failure = None

    async def follow(self, watch):
        try:
            async for part in watch:
                if isinstance(part, client.Listed):
                    self.listed.set()
                elif isinstance(part, client.Event):
                    key = part.member, part.object.metadata.name
                    assert (key not in self.objects) == (part.change == "ADDED"), part
                    self.objects[key] = part.object
                    if part.change == "DELETED":
                        del self.objects[key]
        except client.Failure as failure:
            self.failure = failure
            self.listed.set()

    async def until(self, *keys):
        def holds():
            assert (sorted(self.objects), self.failure) == (sorted(keys), None)
            return True

        await eventually(holds)


@contextlib.asynccontextmanager
async def mirrored(asking, kind, **where):
    mirror = Mirror()
    async with running(mirror.follow(asking.watch(kind, client.Where(**where)))):
        await asyncio.wait_for(mirror.listed.wait(), 30)
        yield mirror


def definition(group, kind, version, *, scope="Namespaced", schema=ANYTHING, **names):
    plural = f"{kind.lower()}s"
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural, **names},
            "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


@contextlib.asynccontextmanager
async def installed(admin, crd):
    """Returns once the kind is served, and in the end, once it is gone."""
    resource, name = Resource.of(crd), crd["metadata"]["name"]

    async def is_established():
        status = json.loads(await admin.request("GET", resource.path(name=name)))["status"]
        held = {each["type"] for each in status["conditions"] or () if each["status"] == "True"}
        return "Established" in held

    async def is_gone():
        return await read(admin, resource.path(name=name)) is None

    await admin.apply(crd)
    try:
        await eventually(is_established)
        yield
    finally:
        await admin.delete(resource, name)
        await eventually(is_gone)


async def read(admin, path):
    """`None` if there is no such object."""
    try:
        return json.loads(await admin.request("GET", path))
    except ApiError as error:
        if error.code != 404:
            raise
    return None
