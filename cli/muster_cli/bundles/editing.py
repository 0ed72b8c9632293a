"""The commands that change a Bundle."""

import msgspec
from msgspec.structs import replace

from muster_cli import progress
from muster_cli.bundles.following import await_ready, await_removal
from muster_cli.bundles.proposal import Proposal
from muster_cli.client import Fleet
from muster_cli.errors import Failure
from muster_cli.fleet import hub
from muster_hub import names
from muster_hub.bundles.api import Bundle, BundleSpec
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_kube.resource import Metadata
from muster_kube.retry import patiently


async def require(client: Client, name: str) -> Bundle:
    bundle = await client.get(Bundle, name)
    if bundle is None:
        await hub.require_installed(client)
        raise Failure(f"there is no bundle {name}. List them with: muster bundle list")
    return bundle


async def apply(target: Target, name: str, proposal: Proposal, *, timeout: float | None) -> None:
    async with Client(target) as client:

        async def attempt() -> tuple[Bundle, str]:
            bundle = await client.get(Bundle, name)
            if bundle is None:
                await hub.require_installed(client)
                new = Bundle(metadata=Metadata(name=name), spec=proposal.spec(name, BundleSpec()))
                return await client.create(new), "Created"
            if bundle.metadata.deletion_timestamp:
                raise Failure(f"{name} is being deleted. See: muster bundle status {name}")
            spec = proposal.spec(name, bundle.spec)
            if spec == bundle.spec:
                return bundle, "No change to"
            return await _set_spec(client, bundle, spec), "Changed"

        bundle, what = await patiently(attempt, seconds=10)
        progress.done(f"{what} the bundle {name}")
        await _follow(client, bundle, timeout)


async def rollback(
    target: Target, fleet: Fleet, name: str, *, to: int | None, timeout: float | None
) -> None:
    async with Client(target) as client:
        bundle, revisions = await require(client, name), await fleet.revisions(name)
        earlier = [each for each in revisions if each.content != bundle.spec.content]
        chosen = earlier[-1:] if to is None else [each for each in revisions if each.number == to]
        if not chosen:
            kept = ", ".join(str(each.number) for each in revisions) or "none"
            raise Failure(f"{name} has no such revision to go back to. It has: {kept}")
        content = msgspec.structs.asdict(chosen[0].content)

        async def attempt() -> Bundle:
            latest = await require(client, name)
            return await _set_spec(client, latest, replace(latest.spec, **content))

        bundle = await patiently(attempt, seconds=10)
        progress.done(f"{name} is going back to what revision {chosen[0].number} held")
        await _follow(client, bundle, timeout)


async def set_paused(target: Target, name: str, paused: bool) -> None:
    async with Client(target) as client:
        bundle = await client.patch(
            await require(client, name), {"spec": {"paused": paused or None}}
        )
        progress.done(f"{'Paused' if paused else 'Resumed'} the bundle {name}")
        await _follow(client, bundle, None)


async def approve(target: Target, name: str, stage: str | None) -> None:
    async with Client(target) as client:
        bundle = await require(client, name)
        stages = [each.name for each in bundle.spec.stages if each.approval]
        if stage not in (None, *stages):
            raise Failure(f"{name} has no stage {stage} that needs approval")
        waiting = [each for each in bundle.status.awaiting_approval if stage in (None, each.stage)]
        if not waiting:
            progress.note(f"Nothing there waits for approval. See: muster bundle status {name}")
            return
        # The token is that of the change which was waiting, so a later one is not approved unseen.
        approval = {names.APPROVAL_PREFIX + waiting[0].stage: waiting[0].token}
        await client.patch(bundle, {"metadata": {"annotations": approval}})
        what = "removal" if waiting[0].token.startswith("removal") else "rollout"
        progress.done(f"Approved the {what} of {name} in stage {waiting[0].stage}")


async def delete(
    target: Target, fleet: Fleet, name: str, *, prune: bool, protected: bool, timeout: float | None
) -> None:
    async with Client(target) as client:
        await hub.require_installed(client)
        bundle = await client.get(Bundle, name)
        if bundle is None:
            if not await fleet.deliveries(name):
                progress.done(f"There is no bundle {name}")
                return
            # The hub gives orders only for a Bundle, so one that chooses nobody stands in.
            metadata = Metadata(name=name, finalizers=(names.BUNDLE_FINALIZER,))
            bundle = await client.create(Bundle(metadata=metadata, spec=BundleSpec(members=())))
        meta = bundle.metadata
        if prune:
            order = {names.PRUNE_ANNOTATION: "protected" if protected else "true"}
            await client.patch(bundle, {"metadata": {"annotations": order}})
        elif names.PRUNE_ANNOTATION in meta.annotations and not meta.deletion_timestamp:
            # An earlier `delete --prune` got no further than its order.
            await client.patch(
                bundle, {"metadata": {"annotations": {names.PRUNE_ANNOTATION: None}}}
            )
        await client.delete(Bundle.resource, name)
        if timeout is None:
            progress.done(f"The bundle {name} is being deleted")
        else:
            await await_removal(client, fleet, bundle, timeout=timeout)


async def _set_spec(client: Client, bundle: Bundle, spec: BundleSpec) -> Bundle:
    """Replaces it whole, unless the Bundle has changed since it was read."""
    operations = [
        {
            "op": "replace",
            "path": "/metadata/resourceVersion",
            "value": bundle.metadata.resource_version,
        },
        {"op": "add", "path": "/spec", "value": spec},
    ]
    body = await client.request(
        "PATCH",
        Bundle.resource.path(name=bundle.metadata.name),
        body=operations,
        content_type="application/json-patch+json",
    )
    return msgspec.json.decode(body, type=Bundle)


async def _follow(client: Client, bundle: Bundle, timeout: float | None) -> None:
    if timeout is not None:
        await await_ready(client, bundle, timeout=timeout)
    elif not await hub.is_running(client):
        progress.warn(f"This takes effect when the hub is back: {hub.HUB_DOWN}")
