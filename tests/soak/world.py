"""Every process and link of a run, and a supervisor that restarts what ends, as a kubelet would."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path

from muster_cli.errors import Failure
from muster_cli.local import programs, samples
from muster_cli.local.control_planes import Cluster, ControlPlanes
from muster_cli.local.processes import Process, Processes
from tests.harness.fleet import Daemon, Fleet, Member
from tests.harness.postgres import Postgres, find_postgres
from tests.harness.relay import Balancer, TcpRelay
from tests.harness.replicas import Replicas
from tests.harness.services import set_defaults
from tests.harness.simulated import Shape, simulated
from tests.harness.waiting import eventually
from tests.harness.watching import running
from tests.soak.checker import audit
from tests.soak.disk import disk
from tests.soak.options import Options

NAMESPACE = "soak"
# Short faults then pass the timeouts, and no periodic repair hides a lost change.
_CONFIG = "{heartbeatPeriod: 2s, exportGracePeriod: 2s, comparePeriod: 24h, relistPeriod: 24h}"


class _Disposable(Fleet):
    async def __aexit__(self, *_: object) -> None:
        """Its clusters are not used again, and the checker has its own rules."""
        async with self._stack:
            await self.processes.stop_all()

    async def record(self) -> None:
        """A watch would miss states. The audit log has them all."""


class World:
    """The keys of `daemons`, `clusters` and `links` are the targets of faults."""

    def __init__(self, options: Options, directory: Path) -> None:
        self.options = options
        self.directory = directory
        self.daemons: dict[str, Daemon] = {}
        self.clusters: dict[str, Cluster] = {}
        self.links: dict[str, TcpRelay] = {}
        self.postgres: Postgres | None = None
        self.held_down: set[str] = set()
        self.exits: list[tuple[str, str]] = []
        """The last words of each daemon that ended by itself."""

    @classmethod
    @contextlib.asynccontextmanager
    async def started(
        cls,
        options: Options,
        directory: Path,
        find: Callable[..., Awaitable[dict[str, Path]]] = programs.find,
    ) -> AsyncIterator["World"]:
        self = cls(options, directory)
        async with contextlib.AsyncExitStack() as self._stack:
            enter = self._stack.enter_async_context
            self.disk = self._stack.enter_context(disk(mount=options.disk == "tmpfs"))
            self.etcdctl = (await find("etcd"))["etcd"].resolve().with_name("etcdctl")
            names = [f"sim-{number:03}" for number in range(options.simulated)]
            self.crowd = await enter(simulated(Shape.of_objects(60), names, seed=options.seed))
            hub, *members = await self._start_clusters()
            self.fleet = await enter(_Disposable(directory, hub, members))
            self.fleet.environment["TMPDIR"] = str(self.disk.path)  # Where replicas spool.
            if options.store == "postgres":
                program = await find_postgres(find)
                server = Postgres(program, directory / "postgres", disk=self.disk.path)
                self.postgres = await enter(server)
            await self._start_hubs()
            self.members = [self.fleet.member(n, name=c.name) for n, c in enumerate(members)]
            await asyncio.gather(*map(self._start_agent, self.members))
            await enter(running(self._supervise()))
            yield self

    def process(self, target: str) -> Process:
        """The one that was started last."""
        if target in self.daemons:
            return self.daemons[target].process
        if target == "database" and self.postgres:
            return self.postgres.process
        name = target.replace("-api", "-kube-apiserver")
        return next(each for each in reversed(self._planes.children) if each.name == name)

    @contextlib.asynccontextmanager
    async def on_one_replica(self, *, sessions: int) -> AsyncIterator[None]:
        """A replica's levels depend on whether it leads, and on its share of the members."""
        first, *others = self.hubs
        if others:
            self.held_down.add("hub-1")
            await self.process("hub-1").stop()
        await first.until_sessions(sessions, self.options.patience)
        await eventually(partial(first.metric, "muster_hub_leading"), self.options.patience)
        yield
        if others:
            await self.daemons["hub-1"].start()
            self.held_down.remove("hub-1")

    def audit_log(self, cluster: str) -> Path:
        return self.directory / f"{cluster}.audit"

    async def _start_clusters(self) -> list[Cluster]:
        self._planes = Processes(self.directory / "planes")
        self._stack.push_async_callback(self._planes.stop_all)
        planes = ControlPlanes(self._planes.directory, self._planes)
        policy = self.directory / "audit-policy.json"
        policy.write_text(json.dumps(audit.POLICY))

        async def start(name: str) -> Cluster:
            flags = audit.flags(policy, self.audit_log(name))
            [cluster] = await planes.start(name, controllers=False, flags=flags)
            self.clusters[f"{name}-api"] = cluster
            return cluster

        members = (f"real-{number}" for number in range(self.options.agents))
        return await asyncio.gather(*map(start, ("hub", *members)))

    async def _start_hubs(self) -> None:
        fleet = self.fleet
        balancer = await self._stack.enter_async_context(Balancer())
        self.balancer = self.links["members-link"] = fleet.relay = balancer
        if self.postgres:
            port = self.postgres.port
            link = await self._link("database-link", port)
            url = (await self.postgres.database()).replace(f":{port}/", f":{link.port}/")
            self.hubs = Replicas(fleet, balancer, url).all
        else:
            fleet.hub.data_dir = self.disk.path / "hub"
            self.hubs, balancer.ports = [fleet.hub], [fleet.hub.port]
        await fleet.install()
        await self._reroute(fleet.hub, fleet.cluster)
        await asyncio.gather(*(hub.start() for hub in self.hubs))
        await set_defaults(fleet, _CONFIG)
        self.daemons |= {f"hub-{number}": hub for number, hub in enumerate(self.hubs)}

    async def _start_agent(self, member: Member) -> None:
        await samples.create(member.client, samples.namespace(NAMESPACE))
        await member.prepare("--enable-services", f"--allow-namespace={NAMESPACE}")
        await self._reroute(member, member.cluster)
        member.spawn()
        await member.until("Joined")
        self.daemons[member.name] = member

    async def _reroute(self, daemon: Daemon, cluster: Cluster) -> None:
        link = await self._link(f"{cluster.name}-api-link", cluster.port)
        text = daemon.kubeconfig.read_text()
        assert cluster.server in text
        daemon.kubeconfig.write_text(text.replace(cluster.server, f"https://{link.address}"))

    async def _link(self, name: str, port: int) -> TcpRelay:
        self.links[name] = await self._stack.enter_async_context(TcpRelay(port))
        return self.links[name]

    async def _supervise(self) -> None:
        async def keep(name: str) -> None:
            while True:
                await asyncio.sleep(0.1)
                if name in self.held_down or self.process(name).running:
                    continue
                if name in self.daemons:
                    self.exits.append((name, self.process(name).last_log_line()))
                with contextlib.suppress(Failure):  # It may need a disk that is still full.
                    await self.revive(name)

        async with asyncio.TaskGroup() as tasks:
            for name in (*self.daemons, *self.clusters, *["database"] * bool(self.postgres)):
                tasks.create_task(keep(name))

    async def revive(self, target: str) -> None:
        if target in self.daemons:
            self.daemons[target].spawn()
        elif target in self.clusters:
            await self.clusters[target].restart()
        elif self.postgres:
            await self.postgres.start()

    async def until_up(self, target: str) -> None:
        """Whether it serves depends on other faults, so this only waits for it to have started."""
        daemon = self.daemons[target]

        async def answers() -> bool:
            return bool((await daemon.http("/healthz"))[0])

        await eventually(answers, self.options.patience)
