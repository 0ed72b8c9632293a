"""Shows a join's progress until the member has joined, and explains one that does not."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack

import msgspec

from muster_cli import progress
from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_cli.fleet.waiting import current, wake
from muster_cli.fleet.watching import following
from muster_hub.api import JOIN_PATH, ConditionType, MemberCluster
from muster_kube.client import Client
from muster_kube.models import ConfigMap, cluster_id
from muster_kube.resource import Object, Resource
from muster_member import names
from muster_member.delivery.readiness import readiness
from muster_member.standing import Reason, Standing

_HOPELESS = (Reason.INVITATION_REFUSED, Reason.INCOMPATIBLE)
_LOOK = f"See why with: kubectl -n {names.NAMESPACE} describe pods"
_SILENT = f"The agent has not started. {_LOOK}, or run it if it is external"
_EMPTY = msgspec.Raw(b"{}")


class _Deployment(Object, frozen=True, kw_only=True):
    resource = Resource("apps/v1", "Deployment", "deployments")
    spec: msgspec.Raw = _EMPTY
    status: msgspec.Raw = _EMPTY


class _Progress:
    def __init__(self, name: str, *, cluster: str, invitation: str | None) -> None:
        self._name = name
        self._cluster = cluster
        self._invitation = invitation
        self._shown: set[str] = set()
        self._standing: Standing | None = None
        self._hub_says = ""
        self._rollout = ""

    def from_agent(self, standing: Standing | None) -> bool:
        """What it wrote before it had seen this invitation is about an earlier join."""
        if standing is None or self._invitation not in (None, standing.invitation):
            return False
        self._standing = standing
        if standing.reason in _HOPELESS and self._invitation:
            raise Failure(f"{self._name} cannot join: {standing.message}")
        if standing.reason not in (Reason.CONNECTED, Reason.JOINED):
            self._once(standing.reason, progress.note, f"The agent waits: {standing.message}")
        return standing.reason == Reason.JOINED

    def from_hub(self, member: MemberCluster | None) -> bool:
        if member is None:
            raise Failure(f"{self._name} was deleted on the hub. Run this again")
        for step in JOIN_PATH:
            condition = current(member, step)
            ours = step is ConditionType.ACCESS_GRANTED or member.status.cluster_id == self._cluster
            if not (condition and condition.is_true and ours):
                self._hub_says = condition.message if condition and not condition.is_true else ""
                return False
            self._once(step, progress.done, f"{self._name}: {step}")
        # Those conditions last through an outage, so they do not show that an agent runs now.
        healthy = current(member, ConditionType.HEALTHY)
        in_contact = healthy is not None and healthy.status != "Unknown"
        self._hub_says = healthy.message if healthy and not in_contact else ""
        return in_contact

    def from_deployment(self, deployment: _Deployment | None) -> bool:
        """Without this, the old pod's word would pass for that of a new one that cannot start."""
        self._rollout = ""
        if deployment and deployment.status != _EMPTY:
            generation = deployment.metadata.generation
            _, self._rollout = readiness(
                "Deployment.apps", generation, deployment.spec, deployment.status
            )
        return not self._rollout

    def obstacle(self) -> str:
        if self._standing is None:
            return _SILENT
        connected = self._standing.reason in (Reason.CONNECTED, Reason.JOINED)
        if connected and self._rollout:
            return f"Its Deployment is not ready: {self._rollout}. {_LOOK}"
        return (connected and self._hub_says) or f"The agent says: {self._standing.message}"

    def _once(self, key: str, say: Callable[[str], None], text: str) -> None:
        if key not in self._shown:
            self._shown.add(key)
            say(text)


async def await_arrival(
    client: Client,
    name: str,
    *,
    hub_client: Client | None = None,
    invitation: str | None,
    timeout: float,
) -> None:
    seen = _Progress(name, cluster=await cluster_id(client), invitation=invitation)
    changed = asyncio.Event()
    async with (
        deadline(timeout, lambda: f"{name} has not joined after {timeout:g} s. {seen.obstacle()}"),
        AsyncExitStack() as stack,
    ):
        standing = await stack.enter_async_context(
            following(
                client, ConfigMap, names.STANDING_CONFIG_MAP, names.NAMESPACE, changed=changed
            )
        )
        deployment = await stack.enter_async_context(
            following(client, _Deployment, names.DEPLOYMENT, names.NAMESPACE, changed=changed)
        )
        member = None
        if hub_client:
            on_hub = following(hub_client, MemberCluster, name, changed=changed)
            member = await stack.enter_async_context(on_hub)
        while True:
            changed.clear()
            hub_agrees = seen.from_hub(member()) if member else True
            rolled_out = seen.from_deployment(deployment())
            if seen.from_agent(Standing.of(standing())) and hub_agrees and rolled_out:
                break
            await wake(changed)
    progress.done(f"{name} has joined the fleet")
