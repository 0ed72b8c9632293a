"""The checks of the hub itself. No I/O."""

from collections.abc import Iterator
from datetime import datetime

from cryptography import x509

from muster_cli.check import times
from muster_cli.check.facts import Unknown, Unreadable, Withheld, need
from muster_cli.check.hub_facts import HubFacts
from muster_cli.check.installed import CRDS, POLICY, RBAC, drift
from muster_cli.check.reach import silent
from muster_cli.check.runner import Check, Finding
from muster_cli.check.workload import Workload, shortfall, trouble
from muster_hub import names
from muster_hub.identity.record import Record
from muster_hub.info import Info
from muster_proto.certificates import fingerprint
from muster_proto.version import VERSION

_REINSTALL = "Run `muster hub install` again, or upgrade the Helm release, at the hub's version"
_LOG = f"kubectl -n {names.NAMESPACE} logs deployment/muster-hub"


def published(facts: HubFacts) -> Info:
    if (info := need(facts.info)) is None:
        raise Withheld("the hub has never started")
    return info


def _not_installed(facts: HubFacts) -> Iterator[Finding]:
    if need(facts.members) is None:
        yield Finding("", "the cluster does not serve MemberClusters")


def _too_few_replicas(facts: HubFacts) -> Iterator[Finding]:
    if isinstance(workload := facts.workload, Withheld):
        raise workload
    if isinstance(workload, Unknown) or not (workload.ready and workload.replicas):
        raise Withheld("it depends on hub-pod")
    yield from shortfall(workload)
    if workload.replicas > 1 and any(arg.startswith("--data-dir") for arg in workload.args):
        yield Finding("", "without a database, only one replica can serve")


def _lease_lapsed(facts: HubFacts) -> Iterator[Finding]:
    if not need(facts.is_running):
        serves = isinstance(facts.workload, Workload) and facts.workload.ready
        cause = "no replica leads" if serves else "the hub is not running"
        yield Finding("", f"{cause}, so nothing in the members' status is current")


def _no_address(facts: HubFacts) -> Iterator[Finding]:
    if (info := need(facts.info)) is None:
        yield Finding("", "the hub has not started yet, or is waiting for its CA to be restored")
    elif not info.addresses:
        yield Finding("", "members have no way to find it")


def _unreachable(facts: HubFacts) -> Iterator[Finding]:
    if all((reach := need(facts.reach)).values()):
        yield from silent(reach)


def _partly_reachable(facts: HubFacts) -> Iterator[Finding]:
    if isinstance(facts.reach, Unknown) or all(facts.reach.values()):
        raise Withheld("it depends on hub-reachable")
    return silent(facts.reach)


def _roots(facts: HubFacts) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(published(facts).authorities)
    except ValueError as error:
        raise Unreadable(f"the ConfigMap {names.INFO_CONFIG_MAP} holds no certificate") from error


def _ca_end(facts: HubFacts) -> datetime:
    return _roots(facts)[0].not_valid_after_utc


def _rotating(facts: HubFacts) -> Iterator[Finding]:
    current, *retiring = _roots(facts)
    if retiring:
        yield Finding("", "the old root is still trusted")
        root = fingerprint(current.public_key())
        for member, record in need(facts.enrolments).items():
            if isinstance(record, Record) and record.roots(facts.clocks.here) - {root}:
                yield Finding(member, "it, or an open invitation for it, has not moved")


def _cli_skew(facts: HubFacts) -> Iterator[Finding]:
    if (version := published(facts).version) != VERSION:
        yield Finding("", f"this command is {VERSION}, and the hub is {version}")


HUB_CHECKS: tuple[Check[HubFacts], ...] = (
    Check(
        "hub-api",
        "the hub cluster's API server answers",
        lambda _: (),  # Without an answer there are no facts, which fails it.
        hint="Check that the cluster is up, that you are logged in, and --context",
        blocking=True,
    ),
    Check(
        "hub-installed",
        "Muster is installed",
        _not_installed,
        hint="Pass the hub's --context, or run: muster hub install",
        blocking=True,
    ),
    Check("hub-crds", "the CRDs are as declared", lambda f: drift(f.installed, CRDS), _REINSTALL),
    Check("hub-rbac", "its RBAC is as declared", lambda f: drift(f.installed, RBAC), _REINSTALL),
    Check(
        "hub-policy",
        "the admission policy that confines it is as declared",
        lambda f: drift(f.installed, POLICY),
        hint=_REINSTALL,
    ),
    Check(
        "hub-pod",
        "its pod is ready",
        lambda f: trouble(need(f.workload)),
        hint=f"See why with: kubectl -n {names.NAMESPACE} describe deployments,pods",
    ),
    Check(
        "hub-replicas",
        "all its replicas are ready",
        _too_few_replicas,
        hint=f"See why with: kubectl -n {names.NAMESPACE} describe deployments,pods",
        fatal=False,
    ),
    Check("hub-lease", "it holds its Lease", _lease_lapsed, f"Start it, or see why with: {_LOG}"),
    Check(
        "hub-address",
        "it has published an address",
        _no_address,
        hint="Wait for its load balancer, or run: muster hub install --address HOST:PORT",
    ),
    Check(
        "hub-reachable",
        "it answers from here, over mutual TLS",
        _unreachable,
        hint="Check that the address passes TLS through to the hub, or pass --hub-address",
    ),
    Check(
        "hub-every-address",
        "it answers at every address",
        _partly_reachable,
        hint="Repair the route, or set the addresses anew with: muster hub install --address",
        fatal=False,
    ),
    Check(
        "ca-valid",
        "its CA has not expired",
        lambda f: times.expired("", _ca_end(f), f.clocks.here),
        hint="Run `muster hub rotate-ca`, then `muster join` for each member that is cut off",
    ),
    Check(
        "ca-lasts",
        f"its CA does not expire within {times.SOON.days} days",
        lambda f: times.expiring("", _ca_end(f), f.clocks.here),
        hint="Run: muster hub rotate-ca",
        fatal=False,
    ),
    Check(
        "ca-rotation",
        "no CA rotation is unfinished",
        _rotating,
        hint="It ends once each member has connected or left. Follow it with: muster hub rotate-ca",
        fatal=False,
    ),
    Check(
        "cli-version",
        "this command is of the hub's version",
        _cli_skew,
        hint="Use the hub's version of muster, or upgrade the hub with: muster hub install --image",
        fatal=False,
    ),
    Check(
        "hub-clock",
        "this machine's clock agrees with the hub cluster's",
        lambda f: times.skewed("this machine", f.clocks.ahead, of="the API server's"),
        hint="Synchronise both clocks with NTP",
        fatal=False,
    ),
)
