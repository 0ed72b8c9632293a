"""muster check"""

from enum import StrEnum
from typing import Annotated

import typer

from muster_cli.commands import options
from muster_cli.commands.options import (
    Context,
    HubAddress,
    Kubeconfig,
    MemberContext,
    MemberKubeconfig,
)

app = typer.Typer()


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


@app.command()
def check(
    member_context: MemberContext = None,
    member_kubeconfig: MemberKubeconfig = None,
    hub_address: HubAddress = None,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="The output format.")
    ] = Format.TEXT,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check the hub and its members, and say what to do about each fault.

    With --member-context it also looks from that member's side, which needs no access to the hub.
    Exits 1 if a check fails. Warnings, and checks that could not be made, do not count.
    """
    from muster_cli.check import checking
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    address = options.hub_address(hub_address)
    hub, member = Target(kubeconfig, context), None
    if member_context or member_kubeconfig:
        member = Target(member_kubeconfig or kubeconfig, member_context)
    run(checking.check(hub, member, address=address, json=output is Format.JSON))
