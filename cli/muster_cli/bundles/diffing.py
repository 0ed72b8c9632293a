"""`bundle diff`: the revision that each member has, beside the one that it would get."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from io import StringIO

import msgspec

from muster_cli import progress
from muster_cli.bundles.editing import require
from muster_cli.bundles.proposal import Proposal
from muster_cli.client import Fleet
from muster_cli.output.text import printable
from muster_cli.output.writers import write_manifests
from muster_hub.api import MemberCluster
from muster_hub.bundles.api import Bundle, BundleSpec
from muster_hub.bundles.manifests import RenderError, normalised, title
from muster_hub.bundles.rendering import Revision, render
from muster_kube.client import Client
from muster_kube.discovery import Kinds
from muster_kube.errors import ApiError
from muster_kube.kubeconfig import Target
from muster_proto.kinds import PROTECTED_KINDS
from muster_proto.query_pb2 import Delivery


async def diff(target: Target, fleet: Fleet, name: str, proposal: Proposal) -> None:
    async with Client(target) as client:
        bundle = await (client.get(Bundle, name) if proposal.documents else require(client, name))
        members = await client.list(MemberCluster)
        spec = proposal.spec(name, bundle.spec if bundle else BundleSpec())
        unscoped = await _unscoped_on_hub(client, spec)
    revisions = {each.id: Revision(each.content) for each in await fleet.revisions(name)}
    deliveries = {each.member: each for each in await fleet.deliveries(name)}
    wanted = Revision(spec.content)
    unscoped |= await _unscoped_on_members(fleet, name, deliveries.values())

    @cache
    def place(manifest: bytes) -> tuple[str, bytes]:
        return _placed(manifest, unscoped)

    by_change: dict[str, list[str]] = {}
    for member in members:
        who, labels = member.metadata.name, member.metadata.labels
        delivery = deliveries.get(who)
        if delivery and delivery.stale:
            progress.warn(f"{who} is out of contact, so what it has may differ")
        held = revisions.get(delivery.revision) if delivery else None
        known = held and not held.problem(held.variant(who, labels))
        before = render(held, held.variant(who, labels)) if held and known else {}
        try:
            after = render(wanted, wanted.variant(who, labels)) if spec.selects(who, labels) else {}
            old, new = (dict(map(place, each.values())) for each in (before, after))
            change = "".join(f"{printable(line)}\n" for line in _lines(old, new, spec))
        except RenderError as error:
            change = printable(f"! {error}") + "\n"
        if change:
            by_change.setdefault(change, []).append(who)
    for change, names in by_change.items():
        print(f"=== {', '.join(names)}\n{change}")
    if not by_change:
        progress.note("Nothing would change on any member")


async def _unscoped_on_hub(client: Client, spec: BundleSpec) -> set[str]:
    """The bundle's kinds that have no namespace, as titles name them."""
    kinds, found = Kinds(client), set()
    for manifest in {(each["apiVersion"], each["kind"]): each for each in spec.manifests}.values():
        with suppress(ApiError):  # An aggregated API that is down must not stop a diff.
            served = await kinds.find(manifest["apiVersion"], manifest["kind"])
            if served and not served.namespaced:
                found.add(title(manifest).partition(" ")[0])
    return found


async def _unscoped_on_members(fleet: Fleet, name: str, deliveries: Iterable[Delivery]) -> set[str]:
    """Members have kinds that the hub lacks. One that is ready speaks for its revision."""
    speakers = {each.revision: each.member for each in deliveries if each.state == "Ready"}
    return {
        result.object.partition(" ")[0]
        for member in speakers.values()
        for delivery in await fleet.deliveries(name, member=member, objects=True)
        for result in delivery.results
        if "/" not in result.object
    }


def _placed(manifest: bytes, unscoped: set[str]) -> tuple[str, bytes]:
    """With the title and the namespace that a member gives it."""
    document = normalised(msgspec.json.decode(manifest), "default")
    if title(document).partition(" ")[0] in unscoped:
        del document["metadata"]["namespace"]
    return title(document), msgspec.json.encode(document, order="sorted")


def _lines(before: dict[str, bytes], after: dict[str, bytes], spec: BundleSpec) -> Iterator[str]:
    for name in sorted(before.keys() | after.keys()):
        if name not in after:
            fate = "left behind, and no longer looked after"
            protected = name.partition(" ")[0] in PROTECTED_KINDS and not spec.prune_protected
            yield f"--- {name}: {'deleted' if spec.prune and not protected else fate}"
        elif before.get(name) != after[name]:
            old, new = _yaml(before.get(name)), _yaml(after[name])
            yield from difflib.unified_diff(old, new, name if old else "(new)", name, lineterm="")


def _yaml(manifest: bytes | None) -> list[str]:
    out = StringIO()
    write_manifests(out, [msgspec.json.decode(manifest)] if manifest else [])
    return out.getvalue().splitlines()[1:]
