"""The pure half of `muster check`."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network
from itertools import combinations
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster_cli.check import report
from muster_cli.check.agent_checks import AGENT_CHECKS
from muster_cli.check.agent_facts import AgentFacts
from muster_cli.check.facts import Clocks, Unreadable, Withheld
from muster_cli.check.fleet_checks import FLEET_CHECKS, overlapping
from muster_cli.check.hub_checks import HUB_CHECKS
from muster_cli.check.hub_facts import HubFacts
from muster_cli.check.installed import RBAC, Installed, drift
from muster_cli.check.runner import examine
from muster_cli.check.workload import Deployment, Pod, Workload, trouble
from muster_hub.api import ConditionType, Figures, MemberCluster, MemberSpec, MemberStatus
from muster_hub.identity.authority import Authority
from muster_hub.info import Info
from muster_kube.conditions import Verdict, set_conditions
from muster_kube.errors import ConfigError
from muster_kube.resource import Metadata
from muster_member.identity.record import Membership
from muster_member.standing import Standing
from muster_proto.certificates import Claim, Role, load_key
from muster_proto.version import VERSION

NOW = datetime(2030, 1, 1, tzinfo=UTC)
CA = Authority.new(NOW)
CA_END = NOW + timedelta(days=20 * 365)
ACCOUNT = {"kind": "ServiceAccount", "metadata": {"name": "it"}}
READY = Workload("it", msgspec.convert({"status": {"readyReplicas": 1}}, Deployment))


def member(name="edge", *, unmet="", message="", suspended=False, **figures):
    verdicts = {each: Verdict(each != unmet, "Why", message) for each in ConditionType}
    conditions = set_conditions((), verdicts, generation=1, now=NOW)
    status = MemberStatus(conditions=conditions, agent_version=VERSION, figures=Figures(**figures))
    spec = MemberSpec(suspended=suspended)
    return MemberCluster(metadata=Metadata(name=name), spec=spec, status=status)


def membership(days):
    key, claim = load_key(CA.key).public_key(), Claim(Role.MEMBER, "edge")
    pem = CA.issue(claim, key, now=NOW, lifetime=timedelta(days=days)).decode()
    return Membership(
        member="edge", invitation="", addresses=(), authorities="", certificate=pem, key=""
    )


def replicas(wanted, *, ready, args=(), pods=()):
    spec = {"replicas": wanted, "template": {"spec": {"containers": [{"args": args}]}}}
    deployment = {"spec": spec, "status": {"readyReplicas": ready}}
    return Workload("it", msgspec.convert(deployment, Deployment), pods)


def clocks(here=NOW, ahead=0):
    return Clocks(here, timedelta(seconds=ahead))


SHARED = {
    "clocks": clocks(),
    "installed": [Installed(ACCOUNT, ACCOUNT)],
    "workload": READY,
    "reach": {"hub:1": ""},
}
HUB = HubFacts(
    members=[member()],
    is_running=True,
    info=Info(("hub:1",), CA.root, VERSION),
    enrolments={},
    **SHARED,
)
AGENT = AgentFacts(
    invitation=None, membership=membership(365), standing=Standing("Joined", ""), **SHARED
)


def unpassed(checks, facts):
    return {r.id: r.status for r in examine(checks, facts) if r.status != "passed"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {}),
        ({"clocks": clocks(ahead=59)}, {}),
        ({"clocks": clocks(ahead=-600)}, {"hub-clock": "warning"}),
        ({"clocks": clocks(CA_END - timedelta(days=9))}, {"ca-lasts": "warning"}),
        ({"clocks": clocks(CA_END)}, {"ca-valid": "failed"}),
        ({"members": [member(clock_skew_seconds=600)]}, {"members-clocks": "warning"}),
        ({"members": [member(unmet="Joined")]}, {"members-joined": "failed"}),
        ({"members": [member(unmet="Joined", suspended=True)]}, {"members-in-service": "warning"}),
        ({"members": [MemberCluster()]}, {"members-joined": "failed"}),
        ({"enrolments": {"edge": ConfigError("damaged")}}, {"members-enrolments": "failed"}),
        ({"workload": Workload("it", None)}, {"hub-pod": "failed", "hub-replicas": "notChecked"}),
        (
            {"workload": Withheld("forbidden")},
            {"hub-pod": "notChecked", "hub-replicas": "notChecked"},
        ),
        (
            {"workload": Unreadable("timed out")},
            {"hub-pod": "failed", "hub-replicas": "notChecked"},
        ),
        ({"workload": replicas(3, ready=3)}, {}),
        ({"workload": replicas(3, ready=4)}, {}),
        ({"workload": replicas(3, ready=2)}, {"hub-replicas": "warning"}),
        ({"workload": replicas(3, ready=0)}, {"hub-pod": "failed", "hub-replicas": "notChecked"}),
    ],
)
def test_each_fault_on_the_hubs_side_shows_in_its_own_check(changes, expected):
    assert unpassed(HUB_CHECKS + FLEET_CHECKS, replace(HUB, **changes)) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {}),
        ({"invitation": Unreadable("damaged, but not needed")}, {}),
        ({"clocks": clocks(ahead=600)}, {"agent-clock": "warning"}),
        ({"membership": membership(3)}, {"agent-certificate-lasts": "warning"}),
        (
            {"membership": membership(0)},
            {"agent-certificate-valid": "failed", "agent-invitation": "failed"},
        ),
        ({"standing": Standing("Denied", "suspended")}, {"agent-standing": "failed"}),
    ],
)
def test_each_fault_on_the_members_side_shows_in_its_own_check(changes, expected):
    assert unpassed(AGENT_CHECKS, replace(AGENT, **changes)) == expected


def test_a_fault_counts_even_if_other_objects_may_not_be_read():
    installed = [Installed(ACCOUNT, Withheld("forbidden")), Installed(ACCOUNT, None)]
    assert unpassed(HUB_CHECKS, replace(HUB, installed=installed))["hub-rbac"] == "failed"


def test_a_role_may_have_more_rules_but_not_narrower_ones():
    rule = {"resources": ["pods"], "verbs": ["list"]}
    role = {"kind": "Role", "metadata": {"name": "it"}, "rules": [rule]}
    narrower = rule | {"resourceNames": ["one"]}
    assert not list(drift([Installed(role, role | {"rules": [narrower, rule]})], RBAC))
    [finding] = drift([Installed(role, role | {"rules": [narrower]})], RBAC)
    assert finding.message == "it lacks the rule to list pods"


def test_what_keeps_a_pod_from_running_is_named():
    def says(deployment, *statuses):
        pods = [msgspec.convert({"status": status}, Pod) for status in statuses]
        return [
            f.message
            for f in trouble(Workload("it", msgspec.convert(deployment, Deployment), pods))
        ]

    quota = {"type": "ReplicaFailure", "reason": "FailedCreate", "message": "over quota"}
    unplaced = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    crashing = {
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"reason": "OOMKilled"}},
    }
    assert says({"spec": {"replicas": 0}}) == ["it is scaled to zero"]
    assert says({"status": {"conditions": [quota]}}) == ["FailedCreate: over quota"]
    assert says({}, {"conditions": [unplaced]}, {"containerStatuses": [crashing]}) == [
        "no pod is ready",
        "Unschedulable",
        "CrashLoopBackOff (it last ended with OOMKilled)",
    ]


def test_a_missing_replica_and_a_missing_leader_are_explained():
    def says(check, **changes):
        [result] = (r for r in examine(HUB_CHECKS, replace(HUB, **changes)) if r.id == check)
        return [finding.message for finding in result.findings]

    unplaced = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    pods = [Pod(), msgspec.convert({"status": {"conditions": [unplaced]}}, Pod)]
    short = replicas(2, ready=1, pods=pods)
    assert says("hub-replicas", workload=short) == ["1 of 2 replicas are ready", "Unschedulable"]
    scaled_by_hand = replicas(2, ready=1, args=["--data-dir=/data"])
    assert "without a database" in says("hub-replicas", workload=scaled_by_hand)[-1]
    assert "no replica leads" in says("hub-lease", workload=short, is_running=False)[0]
    assert "not running" in says("hub-lease", workload=replicas(2, ready=0), is_running=False)[0]


CIDRS = st.builds(
    lambda form, third, bits: str(ip_network(form.format(third, bits, bits + 96), strict=False)),
    st.sampled_from(["10.0.{0}.0/{1}", "::10.0.{0}.0/{2}"]),
    st.integers(0, 7),
    st.integers(21, 24),
)


@settings(deadline=None)
@given(st.lists(st.lists(CIDRS, max_size=3), max_size=5))
def test_the_sweep_names_the_same_members_as_comparing_every_pair(fleet):
    members = [
        member(f"m{number}", pod_cidrs=(*cidrs[1:], "junk"), service_cidrs=tuple(cidrs[:1]))
        for number, cidrs in enumerate(fleet)
    ]
    ranges = [(f"m{n}", ip_network(cidr)) for n, cidrs in enumerate(fleet) for cidr in cidrs]
    expected = {
        name
        for (one, a), (other, b) in combinations(ranges, 2)
        if one != other and a.overlaps(b)
        for name in (one, other)
    }
    assert {n for f in overlapping(members) for n in (f.subject, f.message.split()[-1])} == expected


def test_a_thousand_broken_members_make_a_short_clean_text_and_complete_json():
    members = [
        member(f"m{n}", unmet="Healthy", message="\x1b[2J\n" * 200, pod_cidrs=("10.244.0.0/16",))
        for n in range(1000)
    ]
    results = list(examine(HUB_CHECKS + FLEET_CHECKS, replace(HUB, members=members)))

    text = report.as_text(results)
    assert len(text.splitlines()) < 50 and "\x1b" not in text
    assert "and 995 more" in text
    counts = {c["id"]: len(c["findings"]) for c in json.loads(report.as_json(results))["checks"]}
    assert (counts["members-healthy"], counts["members-cidrs"]) == (1000, 999)


def test_the_manual_lists_every_check():
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    checks = (*HUB_CHECKS, *FLEET_CHECKS, *AGENT_CHECKS)
    assert [check.id for check in checks if f"`{check.id}`" not in manual] == []
