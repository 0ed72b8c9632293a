"""Prints the fleet's pods, and names the members that the hub cannot vouch for.

Usage: python list_pods.py KUBECONFIG CONTEXT [LABEL_SELECTOR]
"""

import asyncio
import sys

from muster_cli.client import Fleet, Where
from muster_proto.kinds import PODS


async def main(kubeconfig: str, context: str, labels: str = "") -> None:
    pods = Fleet(kubeconfig, context).list(PODS, Where(labels=labels))
    async for item in pods:
        pod = item.object
        print(item.member, pod.metadata.namespace, pod.metadata.name, pod.status.phase)
    for member, reason in pods.gaps.items():
        print(member, reason, file=sys.stderr)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
