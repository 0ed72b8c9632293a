"""Prints what happens to the fleet's pods, until interrupted.

Usage: python watch_fleet.py KUBECONFIG CONTEXT [LABEL_SELECTOR]
"""

import asyncio
import contextlib
import sys

from muster_cli.client import Event, Fleet, Gaps, Interrupted, Listed, Where
from muster_proto.kinds import PODS


async def main(kubeconfig: str, context: str, labels: str = "") -> None:
    async for part in Fleet(kubeconfig, context).watch(PODS, Where(labels=labels)):
        match part:
            case Event(change=change, member=member, object=pod):
                print(change, member, pod.metadata.name, flush=True)
            case Listed():
                print("listed", flush=True)
            case Gaps(reasons):
                for member, reason in reasons.items():
                    print(member, reason, file=sys.stderr)
            case Interrupted(why):
                print("reconnecting, because", why, file=sys.stderr)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(*sys.argv[1:]))
