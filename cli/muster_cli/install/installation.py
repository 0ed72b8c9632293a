"""What installing the hub and installing an agent have in common.

The manifests are those of the Helm charts in deploy/. The options that an installation was given
are kept on its ServiceAccount, so that an upgrade need not repeat them.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec
import yaml

from muster_cli.deadlines import deadline
from muster_cli.errors import Failure, Usage
from muster_cli.install.edits import SetEdit
from muster_kube.client import Client
from muster_kube.models import ConfigMap, Namespace, ServiceAccount
from muster_kube.resource import Manifest, Model, Object, Resource

OPTIONS_ANNOTATION = "muster.dev/install-options"
GRANT_LABEL = "muster.dev/grant"
_RBAC = [
    Resource.of({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind})
    for kind in ("ClusterRoleBinding", "RoleBinding", "ClusterRole", "Role")
]
_WORKLOAD = ("Deployment", "Service", "PodDisruptionBudget")
_FORMAT = 1
_PART_OF = "app.kubernetes.io/part-of"
# Objects of one rank are written together. The Service comes before the ServiceAccount, so that an
# option which it refuses is not remembered. Bindings come after the policy that confines them.
_RANKS = {"Namespace": 0, "Service": 1, "RoleBinding": 3, "ClusterRoleBinding": 3, "Deployment": 5}
# A grant's ConfigMap tells the process to use the rights, so it comes after them and goes first.
_SWITCH_RANK = 4


class Options(Model, frozen=True, kw_only=True):
    format: int
    image: str = ""
    """Empty when the process runs outside the cluster."""
    pull_secrets: tuple[str, ...] = ()


class _List(Model, frozen=True):
    items: tuple[Object, ...] = ()


O = TypeVar("O", bound=Options)  # noqa: E741
Blanks: TypeAlias = Callable[[str], list[dict[str, Any]]]
"""Gives the objects of a grant by its name, for the options to fill in."""


@dataclass(frozen=True, kw_only=True)
class Installation(Generic[O]):
    folder: str
    namespace: str
    account: str
    options: type[O]
    grants: Callable[[O, Blanks], Iterable[dict[str, Any]]] | None = None
    """Gives the optional objects that the options call for."""

    def manifests(self, grant: str = "") -> list[dict[str, Any]]:
        """A fresh copy of what the chart holds, before any option is applied.

        Those of one optional grant, or without `grant`, all that belong to none.
        """
        sources = sorted(files(__package__).joinpath(self.folder).iterdir(), key=str)
        loaded = (m for file in sources for m in yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
        return sorted((m for m in loaded if _grant(m) == grant), key=_rank)

    def render(self, options: O) -> list[dict[str, Any]]:
        manifests = self.manifests()
        remembered = {OPTIONS_ANNOTATION: msgspec.json.encode(options).decode()}
        only(manifests, "ServiceAccount")["metadata"]["annotations"] = remembered
        if self.grants:
            manifests = sorted([*manifests, *self.grants(options, self.manifests)], key=_rank)
        if not options.image:
            return [m for m in manifests if m["kind"] not in _WORKLOAD]
        pod = only(manifests, "Deployment")["spec"]["template"]["spec"]
        pod["containers"][0]["image"] = options.image
        if options.pull_secrets:
            pod["imagePullSecrets"] = [{"name": name} for name in options.pull_secrets]
        return manifests

    async def installed(self, client: Client) -> O | None:
        """The options of what is on the cluster. Refuses what Helm looks after."""
        account = await client.get(ServiceAccount, self.account, self.namespace)
        if account is None:
            return None
        if release := account.metadata.annotations.get("meta.helm.sh/release-name"):
            raise Failure(
                f"{self.account} belongs to the Helm release {release}. Use helm for this. "
                "To enrol a member again, put a new invitation in its invitation Secret"
            )
        saved = account.metadata.annotations.get(OPTIONS_ANNOTATION)
        if saved is None:
            return None
        try:
            options = msgspec.json.decode(saved, type=self.options)
        except msgspec.DecodeError as error:
            where = f"the annotation {OPTIONS_ANNOTATION} of the ServiceAccount {self.account}"
            raise Failure(f"{where} is damaged. Remove it, and give every option again") from error
        if options.format > _FORMAT:
            raise Failure(f"a newer Muster installed {self.account}. Use that version")
        return options

    def changed(self, earlier: O | None, changes: Mapping[str, object]) -> O:
        """`None` in `changes` keeps the earlier value."""
        if earlier is None and changes["image"] is None:
            raise Usage(
                "pass --image IMAGE to run it in the cluster, or --external to run it yourself"
            )
        base = earlier or self.options(format=_FORMAT)
        given = {
            key: value.applied_to(getattr(base, key)) if isinstance(value, SetEdit) else value
            for key, value in changes.items()
            if value is not None
        }
        return msgspec.structs.replace(base, **given)

    async def apply(self, client: Client, manifests: list[dict[str, Any]]) -> None:
        """Also removes what an earlier installation had and this one has not."""
        own_namespace = await self._owns_namespace(client)
        wanted = [m for m in manifests if own_namespace or m["kind"] != "Namespace"]
        for _, group in groupby(sorted(wanted, key=_rank), key=_rank):
            async with asyncio.TaskGroup() as tasks:
                for manifest in group:
                    tasks.create_task(client.apply(manifest))
        kinds = {manifest["kind"] for manifest in manifests}
        await _delete(client, [m for m in self.manifests() if m["kind"] not in kinds])
        await self.withdraw_grants(client, keeping=manifests)

    async def remove(self, client: Client, *, state: Iterable[tuple[Resource, str]]) -> None:
        """`state` is what the process made in its namespace. It goes once the rights are gone."""
        namespace, *rest = self.manifests()
        await self.withdraw_grants(client, keeping=[])
        await _delete(client, rest[::-1])
        for resource, name in state:
            await client.delete(resource, name, self.namespace)
        if await self._owns_namespace(client, going=True):
            await _delete(client, [namespace])

    async def withdraw_grants(self, client: Client, *, keeping: Iterable[Manifest]) -> None:
        """Found by label, not from earlier options, so that an interrupted run leaves none."""
        kept = {
            (m["kind"], m["metadata"].get("namespace", ""), m["metadata"]["name"]) for m in keeping
        }
        ours = {"labelSelector": f"{_PART_OF}=muster,{GRANT_LABEL}"}
        places = [(ConfigMap.resource, self.namespace), *((resource, "") for resource in _RBAC)]
        for resource, namespace in places if self.grants else ():
            body = await client.request("GET", resource.path(namespace), params=ours)
            with client.reading():
                found = [each.metadata for each in msgspec.json.decode(body, type=_List).items]
            for meta in found:
                if (resource.kind, meta.namespace, meta.name) not in kept:
                    await client.delete(resource, meta.name, meta.namespace)

    async def _owns_namespace(self, client: Client, *, going: bool = False) -> bool:
        """One that was there before Muster is neither changed nor deleted."""
        async with deadline(
            60, f"the namespace {self.namespace} is still being deleted. Try again"
        ):
            while found := await client.get(Namespace, self.namespace):
                if going or not found.metadata.deletion_timestamp:
                    return found.metadata.labels.get(_PART_OF) == "muster"
                await asyncio.sleep(0.2)
        return True


def only(manifests: list[dict[str, Any]], kind: str) -> dict[str, Any]:
    (manifest,) = (manifest for manifest in manifests if manifest["kind"] == kind)
    return manifest


async def _delete(client: Client, manifests: Iterable[Manifest]) -> None:
    for manifest in manifests:
        meta = manifest["metadata"]
        await client.delete(Resource.of(manifest), meta["name"], meta.get("namespace", ""))


def _grant(manifest: Manifest) -> str:
    return str(manifest["metadata"].get("labels", {}).get(GRANT_LABEL, ""))


def _rank(manifest: Manifest) -> int:
    if manifest["kind"] == "ConfigMap" and _grant(manifest):
        return _SWITCH_RANK
    return _RANKS.get(manifest["kind"], 2)
