"""The clusters that benchmarks share, and ways to see the moment at which something happens."""

import asyncio
import contextlib
import itertools
import signal
import sys
import tempfile
import time
from pathlib import Path

from muster_cli.local.control_planes import ControlPlanes
from muster_cli.local.processes import Processes
from muster_hub.api import MemberCluster
from muster_kube.client import Client
from muster_kube.conditions import find
from muster_kube.watch import Added, Informer, Selection, Updated, json_source
from tests.bench import meter, pods
from tests.harness.fleet import Fleet


class Stage:
    def __init__(self, directory):
        self.directory = directory
        self.processes = Processes(directory)
        self.planes = ControlPlanes(directory, self.processes)
        self._numbers = itertools.count()

    async def cluster(self, name, *, pod_count=0):
        """Started and filled on first use. Only the hub runs controllers, which would add noise."""
        if name not in self.planes.clusters:
            [cluster] = await self.planes.start(name, controllers=not pod_count)
            if pod_count:
                meter.say(f"creating {pod_count:,} pods on {name}")
                async with Client(cluster.target) as client:
                    await pods.load(client, pod_count)
        return self.planes.clusters[name]

    async def fleet(self, *clusters):
        directory = Path(tempfile.mkdtemp(prefix="fleet-", dir=self.directory))
        return Fleet(directory, await self.cluster("hub"), clusters)


@contextlib.asynccontextmanager
async def arrival(client, source, selection, test):
    """Yields a future for the `perf_counter` at which a watch shows an object that passes."""
    moment = asyncio.get_running_loop().create_future()

    def notice(event):
        if isinstance(event, Added | Updated) and not moment.done() and test(event.object):
            moment.set_result(time.perf_counter())

    informer = Informer(client, source, selection)
    informer.subscribe(notice)
    running = asyncio.create_task(informer.run())
    try:
        await informer.wait_synced()
        await asyncio.sleep(0.05)  # For the watch to open.
        async with asyncio.timeout(300):
            yield moment
    finally:
        running.cancel()


def condition(member, type_, saying=""):
    def holds(cluster):
        found = find(cluster.status.conditions, type_)
        return found and found.is_true and saying in found.message

    selection = Selection(fields=f"metadata.name={member.name}")
    return arrival(member.fleet.client, json_source(MemberCluster), selection, holds)


class Peer:
    """One of peers.py, from its start until it has every pod."""

    def __init__(self, name, kubeconfig, count):
        self._argv = sys.executable, "-m", "tests.bench.peers", name, str(kubeconfig), str(count)

    async def __aenter__(self):
        self._process = await asyncio.create_subprocess_exec(*self._argv, stdout=-1)
        self.pid = self._process.pid
        try:
            assert await self._process.stdout.readline() == b"synced\n"
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        self._process.kill()
        await self._process.wait()

    async def updates(self):
        self._process.send_signal(signal.SIGUSR1)
        return int((await self._process.stdout.readline()).split()[1])
