"""Runs the member agent until it is stopped."""

from muster_cli.daemons.logged import logged
from muster_kube.client import Client
from muster_kube.daemon.operations import serving
from muster_kube.kubeconfig import Target
from muster_member.agent import Agent
from muster_member.deliveries import Deliveries
from muster_member.metrics import measure
from muster_member.watchers import Watchers


async def serve(target: Target, invitation_secret: str, metrics: tuple[str, int] | None) -> None:
    with logged():
        async with Client(target) as client:
            watchers = Watchers(client)
            deliveries = Deliveries(client, watchers)
            agent = Agent(client, watchers, deliveries, invitation_secret=invitation_secret)
            async with serving(
                metrics, is_ready=lambda: agent.is_connected, measure=lambda: measure(agent)
            ):
                await agent.run()
