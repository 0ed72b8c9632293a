"""A local fleet, and a tour of it."""

import asyncio
import contextlib
import shlex
import sys
import tempfile
import time
from pathlib import Path

from muster_cli import progress
from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_cli.local import programs, samples
from muster_cli.local.fleet import MUSTER, LocalFleet
from muster_kube.client import Client
from muster_kube.models import ConfigMap

_POD = ("web-0", "shop")
_BUNDLE = "greeting"
_MANIFEST = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: greeting, namespace: default}
data:
  text: Hello from ${member.name} in ${member.labels.region}
"""


async def demo(*, once: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="muster-demo-") as directory:
        fleet = LocalFleet(Path(directory))
        try:
            await _tour(fleet)
            if not once:
                await _suggest(fleet)
                await asyncio.Event().wait()
        finally:
            await fleet.processes.stop_all()
            progress.done("The fleet is stopped, and its files are removed")


async def _tour(fleet: LocalFleet) -> None:
    _heading("Start a hub cluster and three members")
    await fleet.start_clusters(3)
    await fleet.fill()
    _heading("Install the hub")
    await fleet.start_hub()
    for cluster in fleet.members:
        _heading(f"Join {cluster.name}" + (", which has no pods" * (cluster is fleet.members[2])))
        await fleet.join(cluster)
    await fleet.export()  # Early, so that the tour need not wait for the imports.
    await _show(fleet, "members")
    await _show(fleet, "get", "pods", "-A")
    await _show_a_change(fleet)
    await _show_a_service(fleet)
    await _show_a_bundle(fleet)
    await _show_a_repair(fleet)


async def _show(fleet: LocalFleet, *command: str) -> None:
    _heading(f"$ muster {shlex.join(command)}")
    await fleet.run(*command)


async def _show_a_change(fleet: LocalFleet) -> None:
    (name, namespace), cluster = _POD, fleet.members[0]
    command = ("get", "pods", name, "-n", namespace, "--member", cluster.name, "-w")
    _heading(f"$ muster {shlex.join(command)}")
    watch = await asyncio.create_subprocess_exec(
        *MUSTER,
        *command,
        env=fleet.environment,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
    )

    async def next_line() -> str:
        assert watch.stdout
        if not (line := await watch.stdout.readline()):
            raise Failure("the watch ended early")
        return line.decode()

    try:
        async with deadline(30, "the change did not arrive"), Client(cluster.target) as client:
            print(await next_line(), await next_line(), sep="", end="", flush=True)
            progress.note(f"Making {name} crash on {cluster.name}")
            began = time.perf_counter()
            await samples.create(client, samples.pod(name, namespace, state="CrashLoopBackOff"))
            line, seconds = await next_line(), time.perf_counter() - began
            print(line, end="", flush=True)
            progress.done(f"The change arrived {seconds * 1000:.0f} ms after the write began")
    finally:
        if watch.returncode is None:
            watch.kill()
        await watch.wait()


async def _show_a_service(fleet: LocalFleet) -> None:
    name, namespace = samples.EXPORTED
    _heading(f"Two members have a ServiceExport for {namespace}/{name}, and all three import it")
    await _show(fleet, "get", "serviceimports", "-A")


async def _show_a_bundle(fleet: LocalFleet) -> None:
    _heading("Write one ConfigMap for the whole fleet")
    print(_MANIFEST, end="", flush=True)
    _manifest_file(fleet).write_text(_MANIFEST)
    await _show(fleet, "bundle", "apply", _BUNDLE, "-f", str(_manifest_file(fleet)), "--wait")
    await _show(fleet, "bundle", "status", _BUNDLE)


async def _show_a_repair(fleet: LocalFleet) -> None:
    cluster = fleet.members[1]
    _heading(f"Edit the ConfigMap by hand on {cluster.name}")
    async with deadline(30, "the edit was not undone"), Client(cluster.target) as client:

        async def read() -> ConfigMap:
            if found := await client.get(ConfigMap, "greeting", "default"):
                return found
            raise Failure(f"the ConfigMap is missing on {cluster.name}")

        delivered = await read()
        began = time.perf_counter()
        now = edited = await client.patch(delivered, {"data": {"text": "Edited by hand"}})
        while now.data == edited.data:
            now = await read()
        seconds = time.perf_counter() - began
    for label, each in (("delivered", delivered), ("edited", edited), ("now", now)):
        print(f"{label:<11}{each.data['text']}", flush=True)
    progress.done(f"The edit was undone {seconds * 1000:.0f} ms after the write began")


def _manifest_file(fleet: LocalFleet) -> Path:
    return fleet.directory / f"{_BUNDLE}.yaml"


async def _suggest(fleet: LocalFleet) -> None:
    folders = [Path(sys.executable).parent]
    with contextlib.suppress(Failure):  # The user may have a kubectl of their own.
        folders.append((await programs.find("kubectl"))["kubectl"].parent)
    path = shlex.quote(":".join(map(str, folders)))
    manifest = shlex.quote(str(_manifest_file(fleet)))
    _heading("The fleet stays up until you press Ctrl-C. In another terminal, try:")
    print(
        f"""\
export KUBECONFIG={shlex.quote(str(fleet.kubeconfig))} PATH={path}:"$PATH"
muster ui --open &
muster top
muster describe member-1
muster describe serviceimport/web -n shop
kubectl --context member-3 -n shop get serviceimports,services,endpointslices
muster get pods -A -l app=web -o wide
muster get services -A --member member-2 -o json
muster suspend member-2 && muster get nodes; muster resume member-2
sed s/Hello/Goodbye/ {manifest} | muster bundle apply {_BUNDLE} -f - --wait
muster get pods -A -w &
kubectl --context member-3 run hello --image hello""",
        flush=True,
    )


def _heading(text: str) -> None:
    print(f"\n\x1b[1m{text}\x1b[0m" if sys.stderr.isatty() else f"\n{text}", file=sys.stderr)
