"""The checks of all members, as the hub sees them. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from muster_cli.check import times
from muster_cli.check.facts import Withheld, need
from muster_cli.check.hub_checks import published
from muster_cli.check.hub_facts import HubFacts
from muster_cli.check.runner import Check, Finding
from muster_hub.api import JOIN_PATH, ConditionType, KindState, MemberCluster
from muster_hub.identity.record import Record
from muster_hub.members.overlaps import overlaps
from muster_kube.conditions import find, is_true


def overlapping(members: Iterable[MemberCluster]) -> Iterator[Finding]:
    ranges = (
        (member.metadata.name, use, cidr)
        for member in members
        for use, cidrs in (
            ("pod", member.status.figures.pod_cidrs),
            ("service", member.status.figures.service_cidrs),
        )
        for cidr in cidrs
    )
    return (Finding(*found) for found in overlaps(ranges))


def _members(facts: HubFacts) -> Sequence[MemberCluster]:
    return need(facts.members) or ()


def _vouched(facts: HubFacts) -> Iterator[MemberCluster]:
    """The members that should be in service. A dead hub must not look like a healthy fleet."""
    if not need(facts.is_running):
        raise Withheld("the hub is not running")
    return (member for member in _members(facts) if not _set_aside(member))


def _joined(facts: HubFacts) -> Iterator[MemberCluster]:
    return (m for m in _vouched(facts) if is_true(m.status.conditions, ConditionType.JOINED))


def _set_aside(member: MemberCluster) -> str:
    if member.metadata.deletion_timestamp:
        return "it is leaving"
    return "it is suspended" if member.spec.suspended else ""


def _first_unmet(members: Iterator[MemberCluster], *types: ConditionType) -> Iterator[Finding]:
    for member in members:
        name, conditions = member.metadata.name, member.status.conditions
        if unmet := next((each for each in types if not is_true(conditions, each)), None):
            found = find(conditions, unmet)
            state = f"{found.status} ({found.reason}). {found.message}" if found else "not set yet"
            yield Finding(name, f"{unmet} is {state}")


def _out_of_service(facts: HubFacts) -> Iterator[Finding]:
    return (Finding(m.metadata.name, why) for m in _members(facts) if (why := _set_aside(m)))


def _failing_kinds(facts: HubFacts) -> Iterator[Finding]:
    for member in _vouched(facts):
        for kind in member.status.kinds:
            if kind.state is KindState.FAILING:
                yield Finding(member.metadata.name, f"{kind.name}: {kind.message}")


def _damaged_enrolments(facts: HubFacts) -> Iterator[Finding]:
    for member, record in need(facts.enrolments).items():
        if not isinstance(record, Record):
            yield Finding(member, str(record))


def _certificate_ends(facts: HubFacts) -> Iterator[tuple[str, datetime, datetime]]:
    records = need(facts.enrolments)
    for member in _members(facts):
        record = records.get(member.metadata.name)
        if isinstance(record, Record) and record.holder:
            yield record.member, record.holder.expires, facts.clocks.here


def _agent_skew(facts: HubFacts) -> Iterator[Finding]:
    hub = published(facts).version
    for member in _members(facts):
        if (agent := member.status.agent_version) not in ("", hub):
            yield Finding(member.metadata.name, f"its agent is {agent}, and the hub is {hub}")


def _clock_skew(facts: HubFacts) -> Iterator[Finding]:
    for member in _vouched(facts):
        ahead = timedelta(seconds=member.status.figures.clock_skew_seconds)
        yield from times.skewed(member.metadata.name, ahead, of="the hub's")


_LOOK = "See `muster describe NAME`, and from its own side: muster check --member-context CONTEXT"

FLEET_CHECKS: tuple[Check[HubFacts], ...] = (
    Check(
        "members-joined",
        "every member has joined",
        lambda f: _first_unmet(_vouched(f), *JOIN_PATH),
        hint=_LOOK,
    ),
    Check(
        "members-healthy",
        "every joined member is healthy",
        lambda f: _first_unmet(_joined(f), ConditionType.HEALTHY),
        hint=_LOOK,
    ),
    Check(
        "members-kinds",
        "no member has a failing kind",
        _failing_kinds,
        hint="Restore the agent's role with `muster join NAME`, or narrow its agent config",
    ),
    Check(
        "members-config",
        "every joined member runs its current agent config",
        lambda f: _first_unmet(_joined(f), ConditionType.CONFIG_APPLIED),
        hint="Correct the ConfigMap that the message names, or bring the agent back",
        fatal=False,
    ),
    Check(
        "members-in-service",
        "no member is suspended or leaving",
        _out_of_service,
        hint="Let it back in with `muster resume NAME`, or finish with: muster leave NAME",
        fatal=False,
    ),
    Check(
        "members-enrolments",
        "every enrolment record can be read",
        _damaged_enrolments,
        hint="Restore the Secret from a backup, or delete it and run: muster join NAME",
    ),
    Check(
        "members-certificates-valid",
        "no member's certificate has expired",
        lambda f: (found for end in _certificate_ends(f) for found in times.expired(*end)),
        hint="Enrol it again with: muster join NAME",
    ),
    Check(
        "members-certificates-last",
        f"no member's certificate expires within {times.SOON.days} days",
        lambda f: (found for end in _certificate_ends(f) for found in times.expiring(*end)),
        hint="Bring the member back in contact, and the hub renews it",
        fatal=False,
    ),
    Check(
        "members-versions",
        "every agent is of the hub's version",
        _agent_skew,
        hint="Upgrade the hub first, then each agent with: muster member upgrade --image IMAGE",
        fatal=False,
    ),
    Check(
        "members-clocks",
        "every member's clock agrees with the hub's",
        _clock_skew,
        hint="Synchronise the nodes' clocks with NTP. Past an hour, new certificates are refused",
        fatal=False,
    ),
    Check(
        "members-cidrs",
        "no pod or service CIDRs overlap between members",
        lambda f: overlapping(_members(f)),
        hint="Give each cluster its own ranges, if pods must reach those of other members",
        fatal=False,
    ),
)
