"""muster get"""

from typing import Annotated

import typer

from muster_cli.commands import options
from muster_cli.commands.options import Context, HubAddress, Kubeconfig, Output
from muster_cli.errors import Usage
from muster_hub.names import check_member_name

app = typer.Typer()


@app.command()
def get(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="Such as pods, svc or nodes.")],
    name: Annotated[str, typer.Argument(metavar="[NAME]", show_default=False)] = "",
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Default: that of the context.")
    ] = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A")] = False,
    selector: Annotated[str, typer.Option("--selector", "-l", help="A label selector.")] = "",
    member: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this member; may be repeated.")
    ] = None,
    output: Output = None,
    no_headers: Annotated[bool, typer.Option("--no-headers")] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on to print changes.")] = False,
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List objects across the fleet."""
    from muster_cli.fleet import getting
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target
    from muster_kube.names import is_dns_label
    from muster_kube.selectors import parse_labels
    from muster_proto.channel import check_address
    from muster_proto.kinds import kind_named
    from muster_proto.query_pb2 import Query

    if "/" in kind and not name:
        kind, _, name = kind.partition("/")
    with options.checking():
        found = kind_named(kind)
        parse_labels(selector)
        if hub_address is not None:
            check_address(hub_address)
        if namespace is not None and not is_dns_label(namespace):
            raise Usage(f"--namespace: {namespace!r} is not the name of a namespace")
        names = [each for given in member or () for each in given.split(",")]
        query = Query(
            kind=found.plural,
            name=name,
            label_selector=selector,
            members=[check_member_name(each) for each in names],
            watch=watch,
        )
    view = getting.View(output=output, all_namespaces=all_namespaces, headers=not no_headers)
    hub = Target(kubeconfig, context)
    run(
        getting.get(hub, query, view, namespace=namespace, address=hub_address), until_stopped=watch
    )
