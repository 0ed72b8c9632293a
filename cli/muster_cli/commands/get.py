"""muster get"""

from typing import Annotated

import typer

from muster_cli.commands import completion, options
from muster_cli.commands.options import (
    Context,
    HubAddress,
    Kubeconfig,
    Members,
    MemberSelector,
    Namespace,
    Output,
)
from muster_cli.errors import Usage

app = typer.Typer()


@app.command()
def get(
    kind: Annotated[
        str,
        typer.Argument(
            metavar="KIND", help="Such as pods, svc or deploy.", autocompletion=completion.kinds
        ),
    ],
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="Only this object.", show_default=False)
    ] = "",
    namespace: Namespace = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")
    ] = False,
    selector: Annotated[str, typer.Option("--selector", "-l", help="A label selector.")] = "",
    field_selector: Annotated[str, typer.Option(help="Such as spec.nodeName=node-1.")] = "",
    image: Annotated[
        str | None, typer.Option(help="Only what runs this image: nginx, or shop/web:2.4.")
    ] = None,
    unhealthy: Annotated[bool, typer.Option("--unhealthy", help="Only what is not ready.")] = False,
    member: Members = None,
    member_selector: MemberSelector = "",
    sort_by: Annotated[
        str | None, typer.Option(metavar="PATH", help="Such as .metadata.creationTimestamp.")
    ] = None,
    output: Output = None,
    no_headers: Annotated[bool, typer.Option("--no-headers", help="Print only the rows.")] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on to print changes.")] = False,
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List objects across the fleet."""
    from muster_cli.client import Fleet, Where
    from muster_cli.fleet import getting
    from muster_cli.output.printer import View
    from muster_cli.running import run
    from muster_cli.services.kind import SERVICE_IMPORTS
    from muster_kube.syntax.images import parse_pattern
    from muster_kube.syntax.selectors import parse_fields, parse_labels
    from muster_proto.kinds import refuse_secrets

    if "/" in kind and not name:
        kind, _, name = kind.partition("/")
    if merged := SERVICE_IMPORTS.answers_to(kind):
        for option, is_given in {
            "--field-selector": bool(field_selector),
            "--image": image is not None,
            "--unhealthy": unhealthy,
            "--sort-by": sort_by is not None,
        }.items():
            if is_given:
                raise Usage(f"{option} does not apply to serviceimports. Leave it out")
    path = None
    with options.checking():
        refuse_secrets(kind)
        parse_labels(selector)
        parse_labels(member_selector)
        parse_fields(field_selector)
        if image is not None:
            parse_pattern(image)
        if sort_by is not None:
            from muster_cli.output.sorting import Path

            path = Path(sort_by)
    where = Where(
        namespace=options.namespace(namespace),
        name=name,
        labels=selector,
        fields=field_selector,
        image=image or "",
        unhealthy=unhealthy,
        members=options.member_names(member),
        member_selector=member_selector,
    )
    view = View(output=output, all_namespaces=all_namespaces, headers=not no_headers, watch=watch)
    fleet = Fleet(kubeconfig, context, hub_address=options.hub_address(hub_address))
    if merged:
        from muster_cli.services.getting import get as get_imports

        run(get_imports(fleet, where, view), until_stopped=watch)
    else:
        run(getting.get(fleet, kind, where, view, sort_by=path), until_stopped=watch)
