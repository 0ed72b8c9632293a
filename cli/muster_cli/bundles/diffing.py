"""`bundle diff`: the revision that each member has, beside the one that it would get."""

import difflib
from collections.abc import Iterator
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
from muster_hub.bundles.manifests import RenderError
from muster_hub.bundles.rendering import Revision, render
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_proto.kinds import PROTECTED_KINDS


async def diff(target: Target, fleet: Fleet, name: str, proposal: Proposal) -> None:
    async with Client(target) as client:
        bundle = await (client.get(Bundle, name) if proposal.documents else require(client, name))
        members = await client.list(MemberCluster)
    spec = proposal.spec(name, bundle.spec if bundle else BundleSpec())
    revisions = {each.id: Revision(each.content) for each in await fleet.revisions(name)}
    deliveries = {each.member: each for each in await fleet.deliveries(name)}
    wanted = Revision(spec.content)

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
            change = "".join(f"{printable(line)}\n" for line in _lines(before, after, spec))
        except RenderError as error:
            change = printable(f"! {error}") + "\n"
        if change:
            by_change.setdefault(change, []).append(who)
    for change, names in by_change.items():
        print(f"=== {', '.join(names)}\n{change}")
    if not by_change:
        progress.note("Nothing would change on any member")


def _lines(before: dict[str, bytes], after: dict[str, bytes], spec: BundleSpec) -> Iterator[str]:
    for title in sorted(before.keys() | after.keys()):
        if title not in after:
            fate = "left behind, and no longer looked after"
            protected = title.partition(" ")[0] in PROTECTED_KINDS and not spec.prune_protected
            yield f"--- {title}: {'deleted' if spec.prune and not protected else fate}"
        elif before.get(title) != after[title]:
            old, new = _yaml(before.get(title)), _yaml(after[title])
            yield from difflib.unified_diff(old, new, title if old else "(new)", title, lineterm="")


def _yaml(manifest: bytes | None) -> list[str]:
    out = StringIO()
    write_manifests(out, [msgspec.json.decode(manifest)] if manifest else [])
    return out.getvalue().splitlines()[1:]
