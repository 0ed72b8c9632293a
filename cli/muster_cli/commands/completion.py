"""What the shell offers for kinds and members. It is silent about any failure."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from muster_cli.client import Member

_SECONDS = 3


def members(context: typer.Context, incomplete: str) -> list[str]:
    names = (member.name for member in _survey(context))
    return [name for name in names if name.startswith(incomplete)]


def kinds(context: typer.Context, incomplete: str) -> list[str]:
    from muster_cli.services.kind import SERVICE_IMPORTS
    from muster_proto.kinds import KINDS

    reported = {kind.name for member in _survey(context) for kind in member.cluster.status.kinds}
    known = {*reported, *KINDS, SERVICE_IMPORTS.plural}
    return sorted(kind for kind in known if kind.startswith(incomplete.lower()))


def _survey(context: typer.Context) -> "list[Member]":
    import asyncio

    from muster_cli.client import Failure, Fleet

    given = context.params
    kubeconfig: Path | None = given.get("kubeconfig")

    async def ask() -> "list[Member]":
        fleet = Fleet(kubeconfig, given.get("context"), hub_address=given.get("hub_address"))
        return await asyncio.wait_for(fleet.members(), _SECONDS)

    try:
        return asyncio.run(ask())
    except (Failure, TimeoutError):
        return []
