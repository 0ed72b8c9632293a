"""muster invite, join and leave"""

from typing import Annotated

import typer

from muster_cli.commands import options
from muster_cli.commands.options import (
    AllowApply,
    AllowNamespace,
    AllowRead,
    Context,
    DryRun,
    EnableServices,
    External,
    HubAddress,
    Image,
    Kubeconfig,
    Labels,
    MemberContext,
    MemberKubeconfig,
    Name,
    PullSecrets,
    Timeout,
    WriteKubeconfig,
)
from muster_cli.errors import Usage

app = typer.Typer()

Replace = Annotated[
    bool, typer.Option("--replace", help="Take the name over from the cluster that has it.")
]


@app.command()
def invite(
    name: Name,
    label: Labels = None,
    ttl: Annotated[str, typer.Option(metavar="DURATION", help="From 10m to 168h.")] = "1h",
    replace: Replace = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print an invitation, with which one cluster can join once."""
    from muster_cli.fleet.inviting import print_invitation
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target
    from muster_proto.invitation import LONGEST_TTL

    seconds = options.seconds("--ttl", ttl)
    if not 600 <= seconds <= LONGEST_TTL.total_seconds():
        raise Usage("--ttl must be between 10m and 168h")
    labels, hub = options.labels(label), Target(kubeconfig, context)
    run(print_invitation(hub, name, labels=labels, ttl=int(seconds), replace=replace))


@app.command()
def join(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="The member's name.", callback=options.member_name),
    ] = None,
    member_context: MemberContext = None,
    member_kubeconfig: MemberKubeconfig = None,
    invitation: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Join without access to the hub. - is standard input."),
    ] = None,
    image: Image = None,
    external: External = False,
    image_pull_secret: PullSecrets = None,
    allow_read: AllowRead = None,
    allow_namespace: AllowNamespace = None,
    allow_apply: AllowApply = None,
    enable_services: EnableServices = None,
    label: Labels = None,
    replace: Replace = False,
    write_kubeconfig: WriteKubeconfig = None,
    wait: Annotated[bool, typer.Option(help="Wait until the member has joined.")] = True,
    timeout: Timeout = "5m",
    dry_run: DryRun = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Join a cluster to the fleet, or upgrade and repair one that has joined."""
    from muster_cli.fleet import joining
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    if name is None and invitation is None:
        raise Usage("name the member, or pass --invitation FILE. See: muster join --help")
    if invitation is not None and (label or replace):
        raise Usage("with --invitation, it is `muster invite` that takes --label and --replace")
    if not (member_context or member_kubeconfig or dry_run):
        raise Usage("say which cluster to join, with --member-context NAME")
    plan = joining.Plan(
        member=Target(member_kubeconfig or kubeconfig, member_context),
        changes=options.workload(image, external, image_pull_secret)
        | options.grants(allow_read, allow_namespace, allow_apply, enable_services),
        write_kubeconfig=write_kubeconfig,
        timeout=options.seconds("--timeout", timeout) if wait else None,
    )
    labels = options.labels(label)
    if dry_run:
        joining.print_manifests(plan, name, labels)
    elif invitation is not None:
        run(joining.accept(plan, joining.read_invitation(invitation, name)))
    elif name is not None:
        run(joining.join(plan, Target(kubeconfig, context), name, labels=labels, replace=replace))


@app.command()
def leave(
    name: Name,
    member_context: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also remove the agent from this cluster.")
    ] = None,
    member_kubeconfig: MemberKubeconfig = None,
    revoke: Annotated[
        bool, typer.Option("--revoke", help="End the enrolment even if deletionPolicy is Retain.")
    ] = False,
    purge: Annotated[
        bool, typer.Option("--purge", help="First delete what bundles have delivered to it.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before purging.")] = False,
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Remove a member: its access, its namespace on the hub and its inventory."""
    from muster_cli.fleet import leaving
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    member = None
    if member_context or member_kubeconfig:
        member = Target(member_kubeconfig or kubeconfig, member_context)
    purging = None
    if purge:
        from muster_cli.bundles.purging import Purge
        from muster_cli.client import Fleet

        fleet = Fleet(kubeconfig, context, hub_address=options.hub_address(hub_address))
        purging = Purge(fleet, confirmed=yes)
    hub = Target(kubeconfig, context)
    run(leaving.leave(hub, name, member=member, revoke=revoke, purge=purging))
