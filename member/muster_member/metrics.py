"""The agent's metrics."""

from collections.abc import Iterator

from muster_kube.daemon.operations import Measure
from muster_kube.watch import Phase
from muster_member.agent import Agent
from muster_proto.version import VERSION


def measure(agent: Agent) -> Iterator[Measure]:
    informers = {kind: agent.watchers.informers[kind] for kind in agent.watchers.kinds}
    yield Measure("muster_agent_info", "The agent's version.", {(VERSION,): 1}, ("version",))
    yield Measure("muster_agent_connected", "1 while it has a session.", {(): agent.is_connected})
    yield Measure(
        "muster_agent_setbacks_total",
        "Sessions that ended, and attempts at one that failed.",
        {(): agent.setbacks},
    )
    yield Measure(
        "muster_agent_objects",
        "Objects that it watches.",
        {(kind,): len(informer.encoded) for kind, informer in informers.items()},
        ("kind",),
    )
    yield Measure(
        "muster_agent_watch_failing",
        "1 while the watch on a kind is failing.",
        {(kind,): informer.state.phase is Phase.FAILING for kind, informer in informers.items()},
        ("kind",),
    )
