"""Installs, upgrades and removes the hub."""

import asyncio
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import field
from msgspec.structs import replace

from muster_cli import progress
from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_cli.fleet.hub import is_installed
from muster_cli.install import credentials
from muster_cli.install.installation import Installation, Options, only
from muster_cli.output.writers import write_manifests
from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.bundles.api import Bundle
from muster_hub.identity.record import SECRET_TYPE, Record
from muster_hub.info import Settings
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_kube.lease import Lease
from muster_kube.models import ConfigMap, Namespace, Secret


class HubOptions(Options, frozen=True, kw_only=True):
    addresses: tuple[str, ...] = ()
    existing_ca: bool = False
    service_type: str = "LoadBalancer"
    service_annotations: dict[str, str] = field(default_factory=dict)
    node_port: int = 0


HUB = Installation(
    folder="hub_manifests",
    namespace=names.NAMESPACE,
    account=names.SERVICE_ACCOUNT,
    options=HubOptions,
)


def render(options: HubOptions) -> list[dict[str, Any]]:
    manifests = HUB.render(options)
    settings = Settings(tuple(options.addresses), options.existing_ca)
    only(manifests, "ConfigMap")["data"] = settings.config_map().data
    if options.image:
        service = only(manifests, "Service")
        service["spec"]["type"] = options.service_type
        if options.service_annotations:
            service["metadata"]["annotations"] = options.service_annotations
        if options.node_port and options.service_type != "ClusterIP":
            service["spec"]["ports"][0]["nodePort"] = options.node_port
    return manifests


def print_manifests(changes: Mapping[str, object], annotations: Mapping[str, str | None]) -> None:
    write_manifests(sys.stdout, render(_annotated(HUB.changed(None, changes), annotations)))


async def install(
    target: Target,
    changes: Mapping[str, object],
    annotations: Mapping[str, str | None],
    kubeconfig: Path | None,
) -> None:
    async with Client(target) as client:
        options = _annotated(HUB.changed(await HUB.installed(client), changes), annotations)
        credentials.check_destination(kubeconfig, account=HUB.account, image=options.image)
        await HUB.apply(client, render(options))
        async with deadline(60, "the API server does not serve MemberClusters yet. Try again"):
            while not await is_installed(client):
                await asyncio.sleep(0.02)
        progress.done(f"Installed the hub on {client.context.name}")
        if kubeconfig:
            await credentials.write_kubeconfig(
                client, kubeconfig, account=HUB.account, namespace=HUB.namespace
            )
    if not options.image:
        file = kubeconfig or "FILE (which --write-kubeconfig makes)"
        progress.note(f"Run it with: muster hub run --kubeconfig {file}")
    elif not options.addresses and options.service_type != "LoadBalancer":
        progress.warn("Members cannot find the hub until you run this again with --address")
    else:
        progress.note("See whether it is up with: muster check")


async def uninstall(target: Target) -> None:
    async with Client(target) as client:
        await HUB.installed(client)
        installed = await is_installed(client)
        members = await client.list(MemberCluster) if installed else []
        if members:
            listed = _sample([member.metadata.name for member in members])
            raise Failure(f"the fleet still has {listed}. Remove each with: muster leave NAME")
        if installed and (bundles := await client.list(Bundle)):
            listed = _sample([bundle.metadata.name for bundle in bundles])
            raise Failure(
                f"the hub still has {listed}. Remove each with: muster bundle delete NAME"
            )
        records = [
            Record.of(secret)
            for secret in await client.list(Secret, names.NAMESPACE)
            if secret.type == SECRET_TYPE
        ]
        if retained := [record.member for record in records if record.holder]:
            raise Failure(
                f"the hub has retained the enrolment of {_sample(retained)}. "
                "End each with: muster leave NAME --revoke"
            )
        state = [
            *((Secret.resource, record.secret().metadata.name) for record in records),
            (Secret.resource, names.CA_SECRET),
            (ConfigMap.resource, names.INFO_CONFIG_MAP),
            (ConfigMap.resource, names.DEPARTURES_CONFIG_MAP),
            (Lease.resource, names.LEASE),
        ]
        await HUB.remove(client, state=state)
        await _remove_member_namespaces(client)
        # A CRD that is applied while it is being deleted goes all the same.
        async with deadline(60, "the API server still serves MemberClusters. Try again"):
            while await is_installed(client):
                await asyncio.sleep(0.02)
        progress.done(f"Removed the hub from {client.context.name}")


async def _remove_member_namespaces(client: Client) -> None:
    """`Retain` leaves one behind, even for a member that never enrolled."""
    for namespace in await client.list(Namespace, labels=names.MEMBER_LABEL):
        meta = namespace.metadata
        is_members = meta.name == names.member_namespace(meta.labels[names.MEMBER_LABEL])
        if is_members and names.OUR_LABELS.items() <= meta.labels.items():
            await client.delete(Namespace.resource, meta.name)


def _annotated(options: HubOptions, edits: Mapping[str, str | None]) -> HubOptions:
    merged = {**options.service_annotations, **edits}
    kept = {key: value for key, value in merged.items() if value is not None}
    return replace(options, service_annotations=kept)


def _sample(members: list[str]) -> str:
    more = f" and {len(members) - 5} more" if len(members) > 5 else ""
    return ", ".join(members[:5]) + more
