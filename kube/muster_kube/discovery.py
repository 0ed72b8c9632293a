"""What an API server serves."""

import asyncio

from msgspec.structs import replace

from muster_kube.client import Client
from muster_kube.resource import Model


class Served(Model, frozen=True):
    name: str
    """The plural."""
    kind: str
    namespaced: bool
    short_names: tuple[str, ...] = ()
    has_status: bool = False


class _Version(Model, frozen=True):
    version: str


class _Group(Model, frozen=True):
    versions: tuple[_Version, ...]


class _GroupVersion(Model, frozen=True):
    resources: tuple[Served, ...] | None = None


async def versions_of(client: Client, group: str) -> list[str]:
    """Best first."""
    if not group:
        return ["v1"]
    found = await client.fetch(_Group, f"/apis/{group}")
    return [each.version for each in found.versions] if found else []


async def served_in(client: Client, api_version: str) -> list[Served]:
    """Subresources aside."""
    root = "/apis" if "/" in api_version else "/api"
    found = await client.fetch(_GroupVersion, f"{root}/{api_version}")
    listed = {each.name: each for each in (found and found.resources) or ()}
    return [
        replace(each, has_status=f"{name}/status" in listed)
        for name, each in listed.items()
        if "/" not in name
    ]


class Kinds:
    """Remembers the kinds that it has found, and asks again for any that it has not."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: dict[tuple[str, str], Served] = {}
        self._asking = asyncio.Lock()

    async def find(self, api_version: str, kind: str) -> Served | None:
        if (api_version, kind) not in self._known:
            async with self._asking:
                if (api_version, kind) not in self._known:
                    for each in await served_in(self._client, api_version):
                        self._known[api_version, each.kind] = each
        return self._known.get((api_version, kind))
