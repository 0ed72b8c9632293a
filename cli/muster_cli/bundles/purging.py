"""`leave --purge`: has a member delete what bundles delivered, while it still has access."""

import asyncio
import contextlib
import sys
from dataclasses import dataclass

from muster_cli import progress
from muster_cli.bundles.showing import state_of
from muster_cli.client import Delivery, Fleet, Where
from muster_cli.errors import Failure, Usage
from muster_cli.output.table import Table
from muster_hub import names
from muster_hub.api import MemberCluster
from muster_kube.client import Client
from muster_proto.delivery_pb2 import Result
from muster_proto.limits import OUT_OF_CONTACT

_SECONDS = 45


@dataclass(frozen=True)
class Purge:
    fleet: Fleet
    confirmed: bool

    async def run(self, client: Client, member: MemberCluster) -> None:
        await _purge(client, self.fleet, member, yes=self.confirmed)


async def _purge(client: Client, fleet: Fleet, member: MemberCluster, *, yes: bool) -> None:
    name = member.metadata.name
    held = await fleet.deliveries(member=name, objects=True)
    _list(held)
    (seen,) = await fleet.members(Where(members=[name]))
    if any(each.stale for each in held) or seen.gap == OUT_OF_CONTACT:
        raise Failure(f"{name} is out of contact, so nothing can be deleted. Leave without --purge")
    if any(each.results for each in held) and not yes:
        _ask(name)

    await _order(client, member, "true")
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS):
                while not _is_settled(held := await fleet.deliveries(member=name, objects=True)):
                    await asyncio.sleep(0.1)
        if not _is_settled(held) or _results(held, Result.FAILED, Result.PAUSED):
            _list(held)
            raise Failure(f"{name} could not delete what is listed above, and is still a member")
    except BaseException:
        await _order(client, member, None)  # As it stays, it gets its bundles back.
        raise
    if _results(held, Result.LEFT_BEHIND):
        _list(held)
        progress.warn("Those stay: they are marked as custom, or their kind is protected")
    progress.done(f"{name} has deleted what bundles delivered")


def _is_settled(held: list[Delivery]) -> bool:
    """Whether the member has answered the order for every bundle, and no deletion is under way."""
    answered = all(each.purged and not each.stale for each in held)
    return answered and not _results(held, Result.DELETING)


def _results(held: list[Delivery], *states: int) -> list[Result]:
    return [result for each in held for result in each.results if result.state in states]


async def _order(client: Client, member: MemberCluster, value: str | None) -> None:
    await client.patch(member, {"metadata": {"annotations": {names.PURGE_ANNOTATION: value}}})


def _list(held: list[Delivery]) -> None:
    table = Table(("BUNDLE", "OBJECT", "STATE", "MESSAGE"), sys.stdout)
    for each in held:
        for result in each.results:
            table.add([each.bundle, result.object, state_of(result), result.message])
    table.flush()


def _ask(name: str) -> None:
    if not sys.stdin.isatty():
        raise Usage("--purge would delete what is listed above. To go ahead, pass --yes")
    print(f"Delete these from {name}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Failure(f"nothing was deleted, and {name} is still a member")
