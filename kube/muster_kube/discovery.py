"""What an API server serves."""

import asyncio
from http import HTTPStatus
from typing import TypeVar

import msgspec

from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.resource import Model

M = TypeVar("M", bound=Model)


class Served(Model, frozen=True):
    name: str
    """The plural."""
    kind: str
    namespaced: bool
    short_names: tuple[str, ...] = ()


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
    found = await _get(client, f"/apis/{group}", _Group)
    return [each.version for each in found.versions] if found else []


async def served_in(client: Client, api_version: str) -> list[Served]:
    """Subresources aside."""
    root = "/apis" if "/" in api_version else "/api"
    found = await _get(client, f"{root}/{api_version}", _GroupVersion)
    return [each for each in (found and found.resources) or () if "/" not in each.name]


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


async def _get(client: Client, path: str, model: type[M]) -> M | None:
    try:
        body = await client.request("GET", path)
    except ApiError as error:
        if error.code == HTTPStatus.NOT_FOUND:
            return None
        raise
    with client.reading():
        return msgspec.json.decode(body, type=model)
