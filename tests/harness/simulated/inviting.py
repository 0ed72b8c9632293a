"""Enrols simulated members as GitOps would: the hub writes each invitation to a Secret."""

import asyncio
import time

from muster_hub import names
from muster_hub.api import InvitationSpec, MemberCluster, MemberSpec
from muster_kube.models import Secret
from muster_kube.resource import Metadata
from muster_kube.watch import Added, Informer, Selection, json_source
from muster_proto.invitation import SECRET_KEY

WRITERS = 16


async def enrol(client, members):
    """Starts each agent as its invitation comes. Returns when each was started, by name."""
    remaining, invitations, started = iter(members.names), asyncio.Queue(), {}

    async def register():
        for name in remaining:
            spec = MemberSpec(invitation=InvitationSpec(secret_name=f"{name}-invitation"))
            await client.create(MemberCluster(metadata=Metadata(name=name), spec=spec))

    selection = Selection(namespace=names.NAMESPACE, fields="type=muster.dev/invitation")
    informer = Informer(client, json_source(Secret), selection)
    informer.subscribe(lambda e: isinstance(e, Added) and invitations.put_nowait(e.object))
    waiting = set(members.names)
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(informer.run())
        for _ in range(WRITERS):
            tasks.create_task(register())
        while waiting:
            secret = await invitations.get()
            if (name := secret.metadata.labels[names.MEMBER_LABEL]) in waiting:
                waiting.remove(name)
                started[name] = time.monotonic()
                tasks.create_task(members.start(name, secret.data[SECRET_KEY]))
        watching.cancel()
    return started
