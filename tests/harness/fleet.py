"""A hub and its agents as real processes, each under its own ServiceAccount, driven by the CLI.

Clusters are shared between tests. A `Fleet` starts on them as if nothing had been there, apart from
namespaces: give a test's objects a namespace of their own, from `Member.namespace`.
"""

import asyncio
import contextlib
import json
import os
import secrets
from dataclasses import dataclass

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from muster_cli.fleet import hub as hub_api
from muster_cli.install import imports
from muster_cli.install.hub import HUB
from muster_cli.install.installation import OPTIONS_ANNOTATION
from muster_cli.install.member import AGENT, membership
from muster_cli.local import samples
from muster_cli.local.fleet import MUSTER, deployed
from muster_cli.local.processes import Processes, free_port
from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.bundles.api import Bundle
from muster_hub.bundles.history import ControllerRevision
from muster_hub.identity.authority import Authority
from muster_kube.client import Client
from muster_kube.conditions import find, is_true
from muster_kube.errors import ApiError
from muster_kube.models import ConfigMap, Secret, ServiceAccount
from muster_kube.resource import Metadata
from muster_kube.watch import Added, Informer, Updated, json_source
from muster_member.standing import Standing
from tests.harness.relay import TcpRelay
from tests.harness.waiting import eventually

MERGE = "application/merge-patch+json"


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        """The one line with which a failed command ends."""
        assert self.code, self.out
        assert "Traceback" not in self.err, self.err
        [line] = [line for line in self.err.splitlines() if line.startswith("✗")]
        assert self.err.rstrip().endswith(line), self.err
        return line


class Daemon:
    """A hub or an agent. `process` is the one that was started last."""

    def __init__(self, fleet, label, installation, kubeconfig):
        self.fleet = fleet
        self.kubeconfig = kubeconfig
        self.process = None
        self._label = label
        self._installation = installation

    def spawn(self, flags=None, *, kubeconfig=None, env=None):
        self.metrics_url = f"http://127.0.0.1:{free_port()}"
        local = {
            "--kubeconfig": kubeconfig or self.kubeconfig,
            "--metrics-listen": self.metrics_url.removeprefix("http://"),
        }
        argv, deployed_env = deployed(self._installation, local | (flags or {}))
        env = self.fleet.environment | deployed_env | (env or {})
        self.process = self.fleet.processes.start(self._label, argv, env)
        return self.process

    @property
    def log(self):
        """Of all its runs."""
        return self.process.log.read_text()

    async def http(self, path):
        """The status and the body, or (0, "") if nothing listens."""
        try:
            async with aiohttp.request("GET", self.metrics_url + path) as response:
                return response.status, await response.text()
        except aiohttp.ClientConnectionError:
            return 0, ""

    async def metric(self, name, **labels):
        _, text = await self.http("/metrics")
        found = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return next((s.value for s in found if (s.name, s.labels) == (name, labels)), None)


class Hub(Daemon):
    def __init__(self, fleet):
        super().__init__(fleet, "hub", HUB, fleet.directory / "hub.kubeconfig")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.data_dir = fleet.directory / "hub"

    def spawn(self, flags=None, **options):
        own = {"--listen": self.address, "--data-dir": self.data_dir}
        return super().spawn(own | (flags or {}), **options)

    async def start(self, flags=None, **options):
        """Returns when it serves."""
        self.spawn(flags, **options)

        async def serves():
            if not self.process.running:
                raise RuntimeError(self.log)
            return (await self.http("/readyz"))[0] == 200

        await eventually(serves, timeout=60)

    async def until_sessions(self, count, timeout=30):
        async def has_sessions():
            return await self.metric("muster_hub_sessions") == count

        await eventually(has_sessions, timeout)

    async def authority(self):
        return Authority.read(await self.fleet.client.get(Secret, names.CA_SECRET, names.NAMESPACE))


class Member(Daemon):
    """`client` is the member cluster's admin."""

    def __init__(self, fleet, name, cluster):
        label = f"{name}-on-{cluster.name}"
        super().__init__(fleet, label, AGENT, fleet.directory / f"{label}.kubeconfig")
        self.name = name
        self.cluster = cluster
        self.hub_namespace = names.member_namespace(name)

    @property
    def client(self):
        return self.fleet.clients[self.cluster.name]

    @property
    def join_args(self):
        """For `join`, with or without a name."""
        where = "--member-context", self.cluster.name
        return *where, "--external", "--write-kubeconfig", self.kubeconfig

    async def prepare(self, *args):
        """Runs `join --no-wait`. The agent is not started."""
        await self.fleet.muster("join", self.name, *self.join_args, "--no-wait", *args)
        return self

    async def join(self, *args, **options):
        await self.prepare(*args)
        self.spawn(**options)
        await self.until("Joined")
        await self.until("Healthy")
        return self

    async def read(self):
        return await self.fleet.client.get(MemberCluster, self.name)

    async def patch(self, **spec):
        """Keys are as in YAML, and `None` removes one."""
        await self.fleet.client.patch(await self.read(), {"spec": spec})

    async def configure(self, text, name="custom"):
        """Gives it a config of its own. The MemberCluster must have its namespace."""
        metadata = Metadata(name=name, namespace=self.hub_namespace)
        config_map = ConfigMap(metadata=metadata, data={"config.yaml": text})
        await self.fleet.client.apply(config_map.manifest(), manager="test")
        await self.patch(configMapName=name)

    async def until(self, type_, status="True", *, reason=None, saying="", timeout=30):
        """Waits for a condition that has seen the current spec, and returns it."""

        async def holds():
            member = await self.read()
            found = member and find(member.status.conditions, type_)
            assert found, f"{self.name} has no {type_}"
            assert found.observed_generation == member.metadata.generation, found
            assert (found.status, found.reason) == (status, reason or found.reason), found
            assert saying in found.message, found
            return found

        return await eventually(holds, timeout)

    def history(self, type_):
        """Each status that the condition has had, without repeats."""
        states = (
            find(m.status.conditions, type_)
            for m in self.fleet.seen
            if m.metadata.name == self.name
        )
        statuses = [state.status for state in states if state]
        return [
            now for before, now in zip([None, *statuses], statuses, strict=False) if now != before
        ]

    def flips(self):
        """When each condition last flipped, and all its statuses. Equal if nothing has flipped."""
        *_, last = (each for each in self.fleet.seen if each.metadata.name == self.name)
        conditions = last.status.conditions
        return {c.type: (c.last_transition_time, self.history(c.type)) for c in conditions}

    async def settled(self):
        """Returns `flips` once every condition has been seen to hold."""

        def all_hold():
            flips = self.flips()
            return all(history[-1] == "True" for _, history in flips.values()) and flips

        return await eventually(all_hold)

    async def until_reported(self):
        """Proves that data flows now, with a new pod. Returns its namespace."""
        namespace = await self.namespace()
        await samples.create(self.client, samples.pod("proof", namespace))
        direct = "--hub-address", self.fleet.hub.address
        await eventually(lambda: self.inventory("pods", "-n", namespace, *direct), timeout=60)
        return namespace

    async def until_standing(self, reason, timeout=30):
        async def stands():
            standing = await Standing.read(self.client)
            assert standing and standing.reason == reason, standing
            return standing

        return await eventually(stands, timeout)

    async def is_oldest(self):
        """Whether it is Kubernetes 1.30, which has no ServiceCIDR, among other things."""
        return (await self.client.version()).startswith("v1.30.")

    async def membership(self):
        return await membership(self.client)

    async def namespace(self):
        """A new one on the member cluster. Its pods, services and exports go with the test."""
        name = f"test-{secrets.token_hex(4)}"
        await samples.create(self.client, samples.namespace(name))
        self.fleet.namespaces.append((self.client, name))
        return name

    async def inventory(self, kind, *args):
        """What `muster get` shows for this member, by name."""
        result = await self.fleet.muster("get", kind, "--member", self.name, "-o", "json", *args)
        return {item["metadata"]["name"]: item for item in result.json["items"]}


class Fleet:
    """Use as an async context manager. `client` is the hub cluster's admin.

    `seen` has every state of every MemberCluster, and on leaving, each is checked against the gate.
    """

    def __init__(self, directory, hub_cluster, clusters):
        self.directory = directory
        self.cluster = hub_cluster
        self.clusters = clusters
        self.processes = Processes(directory)
        self.hub = Hub(self)
        self.relay = None
        self.clients = {}
        self.namespaces = []
        self.seen = []
        self.environment = os.environ | {
            "KUBECONFIG": str(hub_cluster.target.kubeconfig),
            "XDG_CACHE_HOME": str(directory / "cache"),
        }
        self._stack = contextlib.AsyncExitStack()
        self._recording = None

    async def __aenter__(self):
        for cluster in (self.cluster, *self.clusters):
            self.clients[cluster.name] = await self._stack.enter_async_context(
                Client(cluster.target)
            )
        self.client = self.clients[self.cluster.name]
        return self

    async def __aexit__(self, *_):
        async with self._stack:
            for process in self.processes.children:
                await process.kill()
            if self._recording:
                self._recording.cancel()
            await self._wipe()
        for member in self.seen:
            check_gate(member)
        for log in self.directory.glob("logs/*.log"):
            _, found, rest = log.read_text().partition("Traceback")
            assert not found, f"{log}: {rest[:5000]}"

    async def install(self, *args, relayed=False):
        """With `relayed`, members and the CLI reach the hub through `self.relay`."""
        if relayed:
            self.relay = await self._stack.enter_async_context(TcpRelay(self.hub.port))
        address = (self.relay or self.hub).address
        where = "--address", address, "--write-kubeconfig", self.hub.kubeconfig
        await self.muster("hub", "install", "--external", "--no-existing-ca", *where, *args)
        await self.record()

    async def start(self, flags=None, *, relayed=False):
        await self.install(relayed=relayed)
        await self.hub.start(flags)
        return self

    async def record(self):
        if self._recording is None:
            informer = Informer(self.client, json_source(MemberCluster))
            informer.subscribe(
                lambda event: isinstance(event, Added | Updated) and self.seen.append(event.object)
            )
            self._recording = asyncio.create_task(informer.run())
            await informer.wait_synced()

    def member(self, index=0, *, name=None):
        """Not joined yet. The name is new, so that no earlier namespace is in the way."""
        return Member(self, name or f"edge-{secrets.token_hex(3)}", self.clusters[index])

    async def join_both(self):
        return await asyncio.gather(self.member(0).join(), self.member(1).join())

    async def spawn(self, *args, env=None):
        """A muster command, with its three streams piped. It is killed when the test ends."""
        named = any(str(arg).startswith(("--context", "--kubeconfig")) for arg in args)
        process = await asyncio.create_subprocess_exec(
            *MUSTER,
            *map(str, args),
            *(() if named else ("--context", self.cluster.name)),
            env=self.environment | (env or {}),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            limit=2**24,
        )
        self._stack.push_async_callback(_end, process)
        return process

    async def muster(self, *args, check=True, input=b"", env=None):
        """Runs against the hub cluster, unless it has `--context` or `--kubeconfig`."""
        process = await self.spawn(*args, env=env)
        out, err = await process.communicate(input)
        result = Result(process.returncode, out.decode(), err.decode())
        assert not (check and result.code), result.err
        return result

    async def fails(self, *args, code=1, **options):
        """Returns the command's one line of error."""
        result = await self.muster(*args, check=False, **options)
        assert result.code == code, result
        return result.error

    async def _wipe(self):
        for client, namespace in self.namespaces:
            await _empty(client, namespace)
        for client in self.clients.values():
            await imports.remove(client)  # Also those in namespaces that a test made by itself.
            for namespace in (names.NAMESPACE, AGENT.namespace):
                for kind in ("secrets", "configmaps"):
                    await client.request("DELETE", f"/api/v1/namespaces/{namespace}/{kind}")
            leases = f"/apis/coordination.k8s.io/v1/namespaces/{names.NAMESPACE}/leases"
            await client.request("DELETE", leases)
            await _withdraw_grants(client)
            if await hub_api.is_installed(client):
                await client.request("DELETE", ControllerRevision.resource.path(names.NAMESPACE))
                for model in (MemberCluster, Bundle):
                    await client.request("DELETE", model.resource.path())
                    for found in await client.list(model):
                        with contextlib.suppress(ApiError):
                            await client.patch(found, {"metadata": {"finalizers": None}})


async def _empty(client, namespace):
    pods, endpoints = (f"/api/v1/namespaces/{namespace}/{kind}" for kind in ("pods", "endpoints"))
    exports = f"/apis/multicluster.x-k8s.io/v1beta1/namespaces/{namespace}/serviceexports"
    # Slices go after their Services, or the controller would make them again.
    imported = (kind.path(namespace) for kind in reversed(imports.IMPORTED))
    for path in (exports, pods, *imported, endpoints):
        try:
            # No kubelet would ever finish the deletion of a pod that has a grace period.
            await client.request("DELETE", path, body={"gracePeriodSeconds": 0})
        except ApiError as error:
            if error.code != 404:  # Services were never enabled here.
                raise


async def _withdraw_grants(client):
    """Also has the agent's ServiceAccount forget them, or the next join would grant them again."""
    await AGENT.withdraw_grants(client, keeping=[])
    if account := await client.get(ServiceAccount, AGENT.account, AGENT.namespace):
        await client.patch(account, {"metadata": {"annotations": {OPTIONS_ANNOTATION: None}}})


def check_gate(member):
    def holds(type_):
        return is_true(member.status.conditions, type_)

    if holds("ReadyToJoin"):
        assert holds("AccessGranted") and holds("InitialSyncComplete"), member
    if holds("Joined"):
        assert holds("ReadyToJoin"), member


async def _end(process):
    if process.returncode is None:
        process.kill()
        await process.communicate()
