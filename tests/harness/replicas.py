"""Replicas of a hub on one database, behind one address."""

import asyncio

from muster_cli.install.hub import DATABASE_VARIABLE, HubOptions, render
from muster_cli.install.installation import only
from muster_cli.local.fleet import MUSTER
from muster_cli.local.processes import free_port
from tests.harness.fleet import Hub
from tests.harness.waiting import eventually


class Replica(Hub):
    """Runs with the arguments that the Deployment has when it is installed with a database."""

    def __init__(self, fleet, label, url):
        super().__init__(fleet)
        self.url = url
        self._label = label

    def spawn(self, flags=None):
        manifests = render(HubOptions(format=1, image="any", database_secret="any"))
        [container] = only(manifests, "Deployment")["spec"]["template"]["spec"]["containers"]
        metrics = f"127.0.0.1:{free_port()}"
        self.metrics_url = f"http://{metrics}"
        local = {
            "--listen": self.address,
            "--metrics-listen": metrics,
            "--kubeconfig": self.kubeconfig,
        } | (flags or {})
        kept = [arg for arg in container["args"] if arg.partition("=")[0] not in local]
        argv = [*MUSTER, *kept, *(f"{flag}={value}" for flag, value in local.items())]
        env = self.fleet.environment | {DATABASE_VARIABLE: self.url}
        self.process = self.fleet.processes.start(self._label, argv, env)
        return self.process

    @property
    def direct(self):
        """For a command that is to ask this replica."""
        return "--hub-address", self.address


class Replicas:
    """Two of them. Members and commands reach them through `balancer`."""

    def __init__(self, fleet, balancer, url):
        self.all = [Replica(fleet, f"hub-{letter}", url) for letter in "ab"]
        self.balancer = fleet.relay = balancer
        self.steer(*self.all)

    def __iter__(self):
        return iter(self.all)

    def steer(self, *replicas):
        """New connections go to these."""
        self.balancer.ports = [each.port for each in replicas]

    def other(self, replica):
        [other] = (each for each in self if each is not replica)
        return other

    async def start(self):
        """Those that do not serve, at the same time."""

        async def revive(replica):
            if replica.process and (await replica.http("/readyz"))[0] == 200:
                return
            if replica.process:
                await replica.process.kill()
            await replica.start()

        await asyncio.gather(*map(revive, self))
        self.steer(*self)

    async def leader(self):
        async def one_leads():
            leading = [each for each in self if await each.metric("muster_hub_leading")]
            return len(leading) == 1 and leading[0]

        return await eventually(one_leads)

    async def until_on(self, member, replica):
        async def is_there():
            assert self.balancer.ports_of(member.process) == {replica.port}
            return await member.metric("muster_agent_connected")

        await eventually(is_there)

    async def move(self, member, replica):
        self.steer(replica)
        if self.balancer.ports_of(member.process) != {replica.port}:
            self.balancer.cut_off(member.process)
        await self.until_on(member, replica)
        self.steer(*self)
