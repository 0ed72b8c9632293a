"""What the hub cluster's API says about the hub and its members."""

import asyncio
import time
from http import HTTPStatus

from muster_cli import progress
from muster_cli.errors import Failure
from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.info import Info
from muster_kube.client import Client
from muster_kube.daemon.lease import is_held
from muster_kube.errors import ApiError, ignoring
from muster_kube.models import ConfigMap

HUB_DOWN = (
    "the hub is not running (nothing holds its Lease). Start it if it is external, "
    f"or see why with: kubectl -n {names.NAMESPACE} logs deployment/muster-hub"
)


async def is_installed(client: Client) -> bool:
    with ignoring(HTTPStatus.NOT_FOUND):
        await client.request("GET", MemberCluster.resource.path(), params={"limit": "1"})
        return True
    return False


async def kubernetes_version(client: Client) -> str:
    """Also tells a cluster that lacks something from a URL at which everything is absent."""
    try:
        return await client.version()
    except ApiError as error:
        if error.code != HTTPStatus.NOT_FOUND:
            raise
        server = client.context.cluster["server"]
        raise Failure(
            f"there is no Kubernetes API at {server}. Correct the server in the kubeconfig"
        ) from error


async def require_installed(client: Client) -> None:
    if not await is_installed(client):
        await kubernetes_version(client)
        raise Failure(
            f"Muster is not installed on {client.context.name}. "
            "Pass the hub's --context, or run: muster hub install"
        )


async def is_running(client: Client) -> bool:
    return await is_held(client, name=names.LEASE, namespace=names.NAMESPACE)


async def require_running(client: Client) -> None:
    if not await is_running(client):
        await require_installed(client)
        raise Failure(HUB_DOWN)


async def read_info(client: Client) -> Info | None:
    """`None` until the hub has started for the first time."""
    found = await client.get(ConfigMap, names.INFO_CONFIG_MAP, names.NAMESPACE)
    return Info.read(found) if found else None


async def require_info(client: Client, *, address: bool = True) -> Info:
    await require_running(client)
    info = await read_info(client)
    if info is None:
        raise Failure("the hub is starting, or waiting for its CA. Try again, or see its log")
    if address and not info.addresses:
        raise Failure(
            "the hub has no address yet. Wait for its load balancer, "
            "or give it one with: muster hub install --address HOST:PORT"
        )
    return info


async def await_first_start(client: Client, *, timeout: float) -> None:
    """A new hub's pod and load balancer take a while. `require_info` says what is still missing."""

    async def has_started() -> bool:
        info = await read_info(client)
        return bool(info and info.addresses)

    if await has_started():
        return
    await require_installed(client)
    progress.note("Waiting for the hub to start and to have an address. See why with: muster check")
    until = time.monotonic() + timeout
    while time.monotonic() < until and not await has_started():
        await asyncio.sleep(0.5)


async def require_member(client: Client, name: str) -> MemberCluster:
    member = await client.get(MemberCluster, name)
    if member is None:
        await require_installed(client)
        raise Failure(f"there is no member {name}. List them with: muster members")
    return member
