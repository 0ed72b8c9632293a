"""Installs, upgrades and removes the hub."""

import asyncio
import sys
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from msgspec import field
from msgspec.structs import replace

from muster_cli import progress
from muster_cli.deadlines import deadline
from muster_cli.errors import Failure, Usage
from muster_cli.fleet.hub import is_installed, kubernetes_version
from muster_cli.install import credentials
from muster_cli.install.installation import Installation, Options, only
from muster_cli.output.writers import write_manifests
from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.bundles.api import Bundle
from muster_hub.identity.record import SECRET_TYPE, Record
from muster_hub.info import Settings
from muster_hub.wording import some
from muster_kube.client import Client
from muster_kube.daemon.lease import Lease
from muster_kube.discovery import Kinds
from muster_kube.kubeconfig import Target
from muster_kube.models import ConfigMap, Namespace, Secret

DATABASE_VARIABLE = "MUSTER_DATABASE_URL"
_DRAIN_SECONDS = 5


class HubOptions(Options, frozen=True, kw_only=True):
    addresses: tuple[str, ...] = ()
    existing_ca: bool = False
    service_type: str = "LoadBalancer"
    service_annotations: dict[str, str] = field(default_factory=dict)
    node_port: int = 0
    replicas: int = 1
    database_secret: str = ""
    """Empty for SQLite."""
    database_key: str = "url"


HUB = Installation(
    folder="hub_manifests",
    namespace=names.NAMESPACE,
    account=names.SERVICE_ACCOUNT,
    options=HubOptions,
)


def render(options: HubOptions) -> list[dict[str, Any]]:
    if options.replicas > 1 and not options.database_secret:
        raise Usage(
            f"{options.replicas} replicas need a database to share. Pass --database-secret NAME, "
            f"of a Secret in {HUB.namespace} that holds a postgresql:// URL, or --replicas 1"
        )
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
        spec = only(manifests, "Deployment")["spec"]
        spec["replicas"] = options.replicas
        if options.database_secret:
            _use_database(spec, options)
        if options.replicas > 1:
            _spread(spec)
        else:
            manifests.remove(only(manifests, "PodDisruptionBudget"))
    return manifests


def _use_database(spec: dict[str, Any], options: HubOptions) -> None:
    pod = spec["template"]["spec"]
    [container] = pod["containers"]
    container["args"] = [arg for arg in container["args"] if not arg.startswith("--data-dir=")]
    for holder, key in (pod, "volumes"), (container, "volumeMounts"):
        holder[key] = [each for each in holder[key] if each["name"] != "data"]
    source = {"secretKeyRef": {"name": options.database_secret, "key": options.database_key}}
    container.setdefault("env", []).append({"name": DATABASE_VARIABLE, "valueFrom": source})
    # The Service must drop the pod before it stops, or its members would be sent back to it.
    container["lifecycle"] = {"preStop": {"sleep": {"seconds": _DRAIN_SECONDS}}}
    # Both are named, because a default would stay behind and forbid the way back to Recreate.
    pace = {"maxUnavailable": 0, "maxSurge": 1}
    spec["strategy"] = {"type": "RollingUpdate", "rollingUpdate": pace}


def _spread(spec: dict[str, Any]) -> None:
    """Only a wish, so that a cluster with few nodes can still run and upgrade them all."""
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": deepcopy(spec["selector"])}
    wishes = [{"weight": 100, "podAffinityTerm": term}]
    apart = {"preferredDuringSchedulingIgnoredDuringExecution": wishes}
    spec["template"]["spec"]["affinity"] = {"podAntiAffinity": apart}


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
        manifests = render(options)
        await _check_serves(client, only(manifests, "ValidatingAdmissionPolicy"))
        if options.image and options.database_secret:
            await _check_database_secret(client, options.database_secret, options.database_key)
        await HUB.apply(client, manifests)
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


async def _check_serves(client: Client, policy: dict[str, Any]) -> None:
    """First, or the hub would get its rights without the policy that confines them."""
    if not await Kinds(client).find(policy["apiVersion"], policy["kind"]):
        raise Failure(
            f"{client.context.name} (Kubernetes {await kubernetes_version(client)}) does not serve "
            f"{policy['kind']} v1. Install the hub on Kubernetes 1.30 or later"
        )


async def _check_database_secret(client: Client, name: str, key: str) -> None:
    """Without it the pods would never start, and only their events would say why."""
    secret = await client.get(Secret, name, HUB.namespace)
    if secret is None:
        create = f"kubectl -n {HUB.namespace} create secret generic {name} --from-file={key}=FILE"
        if await client.get(Namespace, HUB.namespace) is None:
            create = f"kubectl create namespace {HUB.namespace} && {create}"
        raise Failure(
            f"there is no Secret {name} in {HUB.namespace}. "
            f"Put the database's URL in a file, and run: {create}"
        )
    if not secret.data.get(key):
        others = ", ".join(sorted(secret.data.keys() - {key})) or "none"
        raise Failure(
            f"the Secret {name} has nothing under the key {key}. Put the database's URL there, "
            f"or name another key with --database-key (it has {others})"
        )


async def uninstall(target: Target) -> None:
    async with Client(target) as client:
        await HUB.installed(client)
        installed = await is_installed(client)
        members = await client.list(MemberCluster) if installed else []
        if members:
            listed = some([member.metadata.name for member in members], at_most=5)
            raise Failure(f"the fleet still has {listed}. Remove each with: muster leave NAME")
        if installed and (bundles := await client.list(Bundle)):
            listed = some([bundle.metadata.name for bundle in bundles], at_most=5)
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
                f"the hub has retained the enrolment of {some(retained, at_most=5)}. "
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
