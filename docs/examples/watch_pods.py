"""Prints what happens to pods, until interrupted.

Usage: python watch_pods.py KUBECONFIG [LABEL_SELECTOR]
"""

import asyncio
import contextlib
import sys
from pathlib import Path

from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_kube.watch import Handler, Informer, Selection, protobuf_source
from muster_proto.kinds import PODS
from muster_proto.objects_pb2 import Pod


class Printer(Handler[Pod]):
    def on_add(self, new: Pod) -> None:
        print("added", new.metadata.name, new.status.phase, flush=True)

    def on_update(self, old: Pod, new: Pod) -> None:
        print("updated", new.metadata.name, old.status.phase, "->", new.status.phase, flush=True)

    def on_delete(self, last: Pod) -> None:
        print("deleted", last.metadata.name, flush=True)

    def on_synced(self) -> None:
        print("synced", flush=True)


async def main(kubeconfig: str, labels: str = "") -> None:
    async with Client(Target(Path(kubeconfig))) as client:
        pods = Informer(client, protobuf_source(PODS), Selection(labels=labels))
        pods.subscribe(Printer())
        await pods.run()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(*sys.argv[1:]))
