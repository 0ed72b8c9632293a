"""Moves a fleet to a new CA. The hub renews each member, and retires the old root by itself."""

import asyncio
from datetime import UTC, datetime

from msgspec.structs import replace

from muster_cli import progress
from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_cli.fleet import hub
from muster_hub import names
from muster_hub.identity.authority import Authority
from muster_hub.identity.record import SECRET_TYPE, Record
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_kube.models import Secret


async def rotate(target: Target, *, start: bool, timeout: float) -> None:
    """Without `start`, only follows a rotation that is under way."""
    async with Client(target) as client:
        await hub.require_running(client)
        secret, authority, behind = await _read(client)
        if authority.retiring:
            progress.note("A rotation is under way")
        elif start:
            authority = authority.successor(datetime.now(UTC))
            await client.replace(replace(secret, data=authority.secret().data))
            progress.done(f"Made the new CA {authority.id[:16]}. Both roots are trusted for now")

        def why() -> str:
            return (
                f"these have not moved to the new CA: {', '.join(behind) or 'none'}. The old root "
                "stays until each connects or leaves. Follow it with: muster hub rotate-ca --status"
            )

        _, authority, behind = await _read(client)
        async with deadline(timeout, why):
            while authority.retiring:
                await asyncio.sleep(0.25)
                _, authority, behind = await _read(client)
    progress.done(f"Every member is on the CA {authority.id[:16]}, and no other root is trusted")


async def _read(client: Client) -> tuple[Secret, Authority, list[str]]:
    secrets = await client.list(Secret, names.NAMESPACE)
    secret = next((each for each in secrets if each.metadata.name == names.CA_SECRET), None)
    if secret is None:
        raise Failure("the hub has no CA yet. See: muster check")
    authority, now = Authority.read(secret), datetime.now(UTC)
    records = (Record.of(each) for each in secrets if each.type == SECRET_TYPE)
    behind = [
        record.member if record.holder else f"{record.member} (an open invitation)"
        for record in records
        if record.roots(now) - {authority.id}
    ]
    return secret, authority, behind
