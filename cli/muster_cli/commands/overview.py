"""muster top and ui"""

from enum import StrEnum
from typing import Annotated

import typer

from muster_cli.commands import options
from muster_cli.commands.options import Context, HubAddress, Kubeconfig, Members, MemberSelector

app = typer.Typer()


class TopFormat(StrEnum):
    WIDE = "wide"
    JSON = "json"


@app.command()
def top(
    member: Members = None,
    member_selector: MemberSelector = "",
    output: Annotated[
        TopFormat | None, typer.Option("--output", "-o", help="wide adds storage and huge pages.")
    ] = None,
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show allocatable, requested and free resources, by member and for the fleet."""
    from muster_cli.client import Fleet, Where
    from muster_cli.fleet import capacity
    from muster_cli.running import run

    where = Where(members=options.member_names(member), member_selector=member_selector)
    fleet = Fleet(kubeconfig, context, hub_address=options.hub_address(hub_address))
    run(capacity.top(fleet, where, output))


@app.command()
def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default=False, help="Default: any free one.")
    ] = 0,
    open_browser: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Serve a read-only, live dashboard on 127.0.0.1, and print its address."""
    from muster_cli.client import Fleet
    from muster_cli.running import run
    from muster_cli.ui import command

    fleet = Fleet(kubeconfig, context, hub_address=options.hub_address(hub_address))
    run(command.ui(fleet, port=port, open_browser=open_browser), until_stopped=True)
