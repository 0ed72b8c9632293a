"""A fleet on local control planes, made with the commands that a user would run.

The hub and each agent are processes of their own, with the arguments and environment of their
Deployments and the rights of their ServiceAccounts.
"""

import asyncio
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from muster_cli import progress
from muster_cli.errors import Failure
from muster_cli.fleet import hub
from muster_cli.install.hub import HUB
from muster_cli.install.installation import Installation, only
from muster_cli.install.member import AGENT
from muster_cli.local import samples
from muster_cli.local.control_planes import Cluster, ControlPlanes
from muster_cli.local.processes import Process, Processes, free_port
from muster_cli.local.startup import until_ready
from muster_kube.client import Client

MUSTER = (sys.executable, "-m", "muster_cli")


def deployed(
    installation: Installation[Any], flags: Mapping[str, object]
) -> tuple[list[str], dict[str, str]]:
    """The command and environment of a Deployment's container, with some flags set anew."""
    pod = only(installation.manifests(), "Deployment")["spec"]["template"]["spec"]
    container = pod["containers"][0]
    kept = [arg for arg in container["args"] if arg.partition("=")[0] not in flags]
    env = {entry["name"]: entry["value"] for entry in container.get("env", ())}
    return [*MUSTER, *kept, *(f"{flag}={value}" for flag, value in flags.items())], env


class LocalFleet:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.processes = Processes(directory)
        self.planes = ControlPlanes(directory, self.processes)
        self.kubeconfig = self.planes.kubeconfig
        self.members: list[Cluster] = []

    async def start_clusters(self, members: int) -> None:
        names = [f"member-{number}" for number in range(1, members + 1)]
        progress.note(f"Starting {members + 1} clusters: etcd, kube-apiserver, controller manager")
        _, *self.members = await self.planes.start("hub", *names)
        progress.done(f"Up on loopback: {', '.join(self.planes.clusters)}")

    async def fill(self) -> None:
        for index, cluster in enumerate(self.members):
            if _has_samples(index):
                async with Client(cluster.target) as client:
                    await samples.populate(client, index)

    async def export(self) -> None:
        """Must follow `join`, which installs the CRD. An empty member only imports the service."""
        name, namespace = samples.EXPORTED
        for index, cluster in enumerate(self.members):
            async with Client(cluster.target) as client:
                if _has_samples(index):
                    await samples.create(client, samples.service_export(name, namespace))
                else:
                    await samples.create(client, samples.namespace(namespace))

    async def start_hub(self) -> None:
        address, account = f"127.0.0.1:{free_port()}", self._account("hub")
        await self.run("hub", "install", "--external", "--address", address, *_writing(account))
        flags = {"--listen": address, "--data-dir": self.planes.state / "inventory"}
        process = self._start("muster-hub", HUB, account, flags)
        async with Client(self.planes.clusters["hub"].target) as client:

            async def is_up() -> bool:
                return await hub.is_running(client) and await hub.read_info(client) is not None

            await until_ready(is_up, process)
        progress.done(f"The hub is running at {address}")

    async def join(self, cluster: Cluster) -> None:
        name, account = cluster.name, self._account(cluster.name)
        region = "eu" if self.members.index(cluster) % 2 == 0 else "us"
        command = ["join", name, "--member-context", name, "--label", f"region={region}"]
        command += ["--allow-namespace", "default", "--enable-services"]
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.run(*command, "--external", *_writing(account)))
            while not account.exists():
                await asyncio.sleep(0.02)
            self._start(f"{name}-agent", AGENT, account, {})

    async def run(self, *args: str) -> None:
        """Runs a muster command against this fleet, with its output going where ours does."""
        child = await asyncio.create_subprocess_exec(
            *MUSTER, *args, env=self.environment, start_new_session=True
        )
        try:
            if await child.wait():
                raise Failure(
                    f"`muster {' '.join(args)}` failed. Logs are in {self.directory}/logs"
                )
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()

    @property
    def environment(self) -> dict[str, str]:
        """Names this fleet's kubeconfig, so that the user's own is never read."""
        own = {
            "KUBECONFIG": str(self.kubeconfig),
            "XDG_CACHE_HOME": str(self.planes.state / "cache"),
        }
        return {**os.environ, **own}

    def _start(
        self, name: str, installation: Installation[Any], account: Path, flags: Mapping[str, object]
    ) -> Process:
        local = {"--kubeconfig": account, "--metrics-listen": f"127.0.0.1:{free_port()}"}
        argv, env = deployed(installation, {**flags, **local})
        return self.processes.start(name, argv, self.environment | env)

    def _account(self, cluster: str) -> Path:
        return self.planes.state / f"{cluster}.kubeconfig"


def _has_samples(index: int) -> bool:
    """Every third member stays empty, as a new cluster is."""
    return index % 3 != 2


def _writing(account: Path) -> Sequence[str]:
    return "--write-kubeconfig", str(account)
