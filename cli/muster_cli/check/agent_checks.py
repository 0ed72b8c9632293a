"""The checks from a member's side, in the order in which a join gets past them. No I/O."""

from collections.abc import Iterator

from muster_cli.check import times
from muster_cli.check.agent_facts import AgentFacts
from muster_cli.check.facts import Withheld, need
from muster_cli.check.installed import RBAC, drift
from muster_cli.check.reach import silent
from muster_cli.check.runner import Check, Finding
from muster_cli.check.workload import trouble
from muster_member import names
from muster_member.identity.record import Membership
from muster_member.standing import Reason

_LOG = f"kubectl -n {names.NAMESPACE} logs deployment/muster-agent"
_REJOIN = (
    "Run `muster join` again. With no access to the hub, ask its admin for "
    "`muster invite NAME`, and run: muster join --invitation FILE"
)


def _enrolled(facts: AgentFacts) -> Membership:
    if not isinstance(facts.membership, Membership):
        raise Withheld("it depends on agent-enrolled")
    return facts.membership


def _not_installed(facts: AgentFacts) -> Iterator[Finding]:
    if not any(need(each.found) for each in facts.installed if each.kind in RBAC):
        yield Finding("", "the cluster has none of the agent's objects")


def _bad_invitation(facts: AgentFacts) -> Iterator[Finding]:
    held, now = facts.membership, facts.clocks.here
    if isinstance(held, Withheld):
        raise held
    if isinstance(held, Membership) and held.expires > now:
        return
    if (invitation := need(facts.invitation)) is None:
        yield Finding("", f"there is no invitation Secret in {names.NAMESPACE}")
    elif isinstance(held, Membership) and held.invitation == invitation.id:
        yield Finding("", "the invitation has been used")
    elif invitation.expires <= now:
        yield Finding("", invitation.expiry_notice)


def _not_enrolled(facts: AgentFacts) -> Iterator[Finding]:
    if need(facts.membership) is None:
        yield Finding("", "the agent has never had a certificate from a hub")


def _not_joined(facts: AgentFacts) -> Iterator[Finding]:
    if (standing := need(facts.standing)) is None:
        yield Finding("", "the agent has reported nothing, so it has probably never started")
    elif standing.reason != Reason.JOINED:
        yield Finding(standing.reason, standing.message)


AGENT_CHECKS: tuple[Check[AgentFacts], ...] = (
    Check(
        "agent-api",
        "the member cluster's API server answers",
        lambda _: (),  # Without an answer there are no facts, which fails it.
        hint="Check that the cluster is up, that you are logged in, and --member-context",
        blocking=True,
    ),
    Check("agent-installed", "the agent is installed", _not_installed, _REJOIN, blocking=True),
    Check(
        "agent-rbac",
        "its RBAC is as declared",
        lambda f: drift(f.installed, RBAC),
        hint="Run `muster member upgrade`, or upgrade the Helm release",
    ),
    Check(
        "agent-pod",
        "its pod is ready",
        lambda f: trouble(need(f.workload)),
        hint="A running pod is ready once it is connected. For one that does not run, see: "
        f"kubectl -n {names.NAMESPACE} describe deployments,pods",
    ),
    Check("agent-invitation", "it has a valid invitation, or needs none", _bad_invitation, _REJOIN),
    Check(
        "agent-hub-reachable",
        "the hub answers from here, over mutual TLS",
        lambda f: silent(need(f.reach)),
        hint="Check that the hub runs, and that the cluster may reach it with TLS passed through",
        fatal=False,  # This machine need not be on the cluster's network.
    ),
    Check(
        "agent-enrolled",
        "it has enrolled",
        _not_enrolled,
        hint="Put the other failures right. If its identity is damaged, delete the Secret and join",
    ),
    Check(
        "agent-certificate-valid",
        "its certificate has not expired",
        lambda f: times.expired("", _enrolled(f).expires, f.clocks.here),
        hint=_REJOIN,
    ),
    Check(
        "agent-certificate-lasts",
        f"its certificate does not expire within {times.SOON.days} days",
        lambda f: times.expiring("", _enrolled(f).expires, f.clocks.here),
        hint="Bring the agent back in contact, and the hub renews it",
        fatal=False,
    ),
    Check(
        "agent-standing",
        "it last reported that it has joined",
        _not_joined,
        hint=f"Start the agent if it is external. Its log says more: {_LOG}",
    ),
    Check(
        "agent-clock",
        "this machine's clock agrees with the member cluster's",
        lambda f: times.skewed("this machine", f.clocks.ahead, of="the API server's"),
        hint="Synchronise both clocks with NTP",
        fatal=False,
    ),
)
