"""`members` and `describe`. All but a member's services come from the hub cluster's API."""

import sys
import time
from datetime import datetime
from http import HTTPStatus

from msgspec.structs import replace

from muster_cli import progress
from muster_cli.errors import Failure
from muster_cli.fleet import hub
from muster_cli.output.sections import print_fields, print_section
from muster_cli.output.table import Table
from muster_cli.output.text import age
from muster_cli.output.writers import ListWriter
from muster_hub.api import ConditionType, KindState, MemberCluster
from muster_kube.client import Client
from muster_kube.conditions import find
from muster_kube.errors import ApiError
from muster_kube.kubeconfig import Target
from muster_kube.models import Event
from muster_proto.kinds import SERVICE_EXPORTS

_SHOWN = (ConditionType.READY_TO_JOIN, ConditionType.JOINED, ConditionType.HEALTHY)
_EVENTS = 12


async def members(target: Target, selector: str, output: str | None) -> None:
    async with Client(target) as client:
        await hub.require_installed(client)
        found, running = (
            await client.list(MemberCluster, labels=selector, cached=True),
            await hub.is_running(client),
        )
    found = found if running else list(map(_unvouched, found))
    if output in ("json", "yaml"):
        writer = ListWriter("json" if output == "json" else "yaml", sys.stdout)
        writer.add([member.manifest() for member in found])
        writer.close()
    elif output == "name":
        sys.stdout.writelines(f"{member.metadata.name}\n" for member in found)
    elif found:
        _table(found, wide=output == "wide")
    else:
        progress.note(
            "No members match" if selector else "No members yet. Add one with: muster join"
        )
    _require(running)


async def describe(target: Target, name: str, hub_address: str | None) -> None:
    async with Client(target) as client:
        member, running = await hub.require_member(client, name), await hub.is_running(client)
        events = await _events(client, member)
    member = member if running else _unvouched(member)
    meta, spec, status = member.metadata, member.spec, member.status
    print_fields(
        {
            "Name": name,
            "Labels": _labels(member),
            "Age": _since(meta.creation_timestamp),
            "Suspended": "yes" if spec.suspended else "no",
            "Deletion policy": spec.deletion_policy,
            "Agent config": spec.config_map_name or "the default",
            "Cluster ID": status.cluster_id,
            "Kubernetes": status.kubernetes_version,
            "Agent": status.agent_version,
            "Pod CIDRs": ", ".join(status.figures.pod_cidrs),
            "Service CIDRs": ", ".join(status.figures.service_cidrs),
        }
    )
    print_section(
        ("CONDITION", "STATUS", "SINCE", "REASON", "MESSAGE"),
        [
            (c.type, c.status, _since(c.last_transition_time), c.reason, c.message)
            for c in status.conditions
        ],
    )
    print_section(
        ("KIND", "STATE", "OBJECTS", "MESSAGE"),
        [(k.name, k.state, _count(member, k.name), k.message) for k in status.kinds],
    )
    print_section(
        ("EVENT", "AGE", "MESSAGE"),
        [(event.reason, _since(event.last_timestamp), event.message) for event in events],
    )
    _require(running)
    if any(kind.name == SERVICE_EXPORTS.id for kind in status.kinds):
        # Other members' descriptions need not wait for gRPC to load.
        from muster_cli.client import Fleet
        from muster_cli.services.describing import describe_member

        fleet = Fleet(target.kubeconfig, target.context, hub_address=hub_address)
        await describe_member(fleet, name)


def _require(running: bool) -> None:
    if not running:
        sys.stdout.flush()
        raise Failure(f"nothing above is current: {hub.HUB_DOWN}")


def _unvouched(member: MemberCluster) -> MemberCluster:
    """A dead hub must not look like a healthy fleet."""
    status = member.status
    conditions = tuple(
        replace(each, status="Unknown", reason="HubDown", message="The hub is not running.")
        if each.type == ConditionType.HEALTHY
        else each
        for each in status.conditions
    )
    kinds = tuple(replace(kind, state=KindState.STALE, message="") for kind in status.kinds)
    return replace(member, status=replace(status, conditions=conditions, kinds=kinds))


def _table(found: list[MemberCluster], *, wide: bool) -> None:
    headers = ["NAME", "READY", "JOINED", "HEALTHY", "VERSION", "NODES", "PODS", "AGE", "STATUS"]
    table = Table([*headers, "AGENT", "LABELS"] if wide else headers, sys.stdout)
    for member in found:
        status = member.status
        conditions = (find(status.conditions, type_) for type_ in _SHOWN)
        unmet = (each.reason for each in status.conditions if not each.is_true)
        row = [
            member.metadata.name,
            *(each.status if each else "Unknown" for each in conditions),
            status.kubernetes_version or "<unknown>",
            _count(member, "nodes"),
            _count(member, "pods"),
            _since(member.metadata.creation_timestamp),
            next(unmet, "OK" if status.conditions else "Pending"),
        ]
        more = [status.agent_version or "<unknown>", _labels(member) or "<none>"]
        table.add([*row, *more] if wide else row)
    table.flush()


async def _events(client: Client, member: MemberCluster) -> list[Event]:
    try:
        found = await client.list(
            Event, "default", fields=f"involvedObject.uid={member.metadata.uid}"
        )
    except ApiError as error:
        if error.code == HTTPStatus.FORBIDDEN:  # Viewers need not have this right.
            return []
        raise
    return sorted(found, key=lambda event: event.metadata.name)[-_EVENTS:]


def _count(member: MemberCluster, kind: str) -> str:
    return str(member.status.figures.objects.get(kind, "<unknown>"))


def _labels(member: MemberCluster) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(member.metadata.labels.items()))


def _since(moment: datetime | None) -> str:
    return age(max(0, time.time() - moment.timestamp())) if moment else "<unknown>"
