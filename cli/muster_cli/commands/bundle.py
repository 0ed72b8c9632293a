"""muster bundle ..."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from muster_cli.commands import options
from muster_cli.commands.options import Context, HubAddress, Kubeconfig, Members, Timeout
from muster_cli.errors import Usage
from muster_kube.syntax.names import is_dns_label

if TYPE_CHECKING:
    from muster_cli.bundles.proposal import Proposal
    from muster_cli.client import Fleet
    from muster_kube.kubeconfig import Target

app = typer.Typer(help="Roll manifests out to members, and keep them so.")


class StatusFormat(StrEnum):
    JSON = "json"


def _bundle_name(name: str) -> str:
    if not is_dns_label(name):
        raise Usage(
            f"{name!r} is not a bundle name. Use up to 63 lower-case letters, digits and hyphens"
        )
    return name


Name = Annotated[
    str, typer.Argument(metavar="NAME", help="The bundle's name.", callback=_bundle_name)
]
Files = Annotated[
    list[str] | None,
    typer.Option(
        "--filename", "-f", metavar="PATH", help="A file, a folder, or - for standard input."
    ),
]
Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Read folders within folders.")]
Selector = Annotated[
    str | None,
    typer.Option("--member-selector", metavar="SELECTOR", help='Choose members by label. "": all.'),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="For manifests that name none.")
]
Prune = Annotated[
    bool | None, typer.Option("--prune/--no-prune", help="Delete what is no longer wanted.")
]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until every chosen member is ready.")]


@app.command()
def apply(
    name: Name,
    filename: Files = None,
    recursive: Recursive = False,
    member_selector: Selector = None,
    member: Members = None,
    namespace: Namespace = None,
    prune: Prune = None,
    adopt: Annotated[
        bool | None, typer.Option("--adopt/--no-adopt", help="Take over objects that exist.")
    ] = None,
    wait: Wait = False,
    timeout: Timeout = "10m",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Create or change a bundle. Options left out keep their earlier values."""
    from muster_cli.bundles import editing
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    if not filename:
        raise Usage("say what to deliver, with -f PATH. See: muster bundle apply --help")
    seconds = options.seconds("--timeout", timeout) if wait else None
    changes = {"namespace": namespace, "prune": prune, "adopt": adopt}
    proposal = _proposal(filename, recursive, member_selector, member, changes)
    run(editing.apply(Target(kubeconfig, context), name, proposal, timeout=seconds))


@app.command()
def diff(
    name: Name,
    filename: Files = None,
    recursive: Recursive = False,
    member_selector: Selector = None,
    member: Members = None,
    namespace: Namespace = None,
    prune: Prune = None,
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what `apply` would change on each member; without -f, what is still to roll out."""
    from muster_cli.bundles import diffing
    from muster_cli.running import run

    changes = {"namespace": namespace, "prune": prune}
    proposal = _proposal(filename, recursive, member_selector, member, changes)
    run(diffing.diff(*_hub(kubeconfig, context, hub_address), name, proposal))


@app.command("list")
def list_bundles(
    hub_address: HubAddress = None, kubeconfig: Kubeconfig = None, context: Context = None
) -> None:
    """List bundles, with those that only members still hold."""
    from muster_cli.bundles import showing
    from muster_cli.running import run

    run(showing.list_bundles(*_hub(kubeconfig, context, hub_address)))


@app.command()
def status(
    name: Name,
    member: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Only this one.", callback=options.member_name),
    ] = None,
    output: Annotated[
        StatusFormat | None, typer.Option("--output", "-o", help="The output format.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Show it anew on each change.")
    ] = False,
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show every member and object of a bundle."""
    from muster_cli.bundles import showing
    from muster_cli.running import run

    hub = _hub(kubeconfig, context, hub_address)
    shown = showing.status(*hub, name, member=member or "", as_json=bool(output), watch=watch)
    run(shown, until_stopped=watch)


@app.command()
def approve(
    name: Name,
    stage: Annotated[
        str | None, typer.Argument(metavar="[STAGE]", help="Default: the one that waits.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Let a stage that waits for approval begin."""
    from muster_cli.bundles import editing
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    run(editing.approve(Target(kubeconfig, context), name, stage))


@app.command()
def pause(name: Name, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Stop the rollout, and the repair of drift."""
    _set_paused(name, True, kubeconfig, context)


@app.command()
def resume(name: Name, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Carry on after a pause."""
    _set_paused(name, False, kubeconfig, context)


@app.command()
def rollback(
    name: Name,
    to: Annotated[
        int | None, typer.Option("--to", metavar="REVISION", help="Default: the one before.")
    ] = None,
    wait: Wait = False,
    timeout: Timeout = "10m",
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Roll an earlier revision out again."""
    from muster_cli.bundles import editing
    from muster_cli.running import run

    seconds = options.seconds("--timeout", timeout) if wait else None
    run(editing.rollback(*_hub(kubeconfig, context, hub_address), name, to=to, timeout=seconds))


@app.command()
def delete(
    name: Name,
    prune: Annotated[bool, typer.Option("--prune", help="Delete its objects too.")] = False,
    prune_protected: Annotated[
        bool, typer.Option("--prune-protected", help="Even Namespaces, CRDs and volume claims.")
    ] = False,
    wait: Annotated[bool, typer.Option(help="Wait for the members that are in contact.")] = True,
    timeout: Timeout = "10m",
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Delete a bundle. Its objects stay, unless it has spec.prune or you pass --prune."""
    from muster_cli.bundles import editing
    from muster_cli.running import run

    if prune_protected and not prune:
        raise Usage("--prune-protected goes with --prune")
    seconds = options.seconds("--timeout", timeout) if wait else None
    hub = _hub(kubeconfig, context, hub_address)
    run(editing.delete(*hub, name, prune=prune, protected=prune_protected, timeout=seconds))


def _set_paused(name: str, paused: bool, kubeconfig: Kubeconfig, context: Context) -> None:
    from muster_cli.bundles import editing
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    run(editing.set_paused(Target(kubeconfig, context), name, paused))


def _hub(kubeconfig: Kubeconfig, context: Context, address: HubAddress) -> "tuple[Target, Fleet]":
    from muster_cli.client import Fleet
    from muster_kube.kubeconfig import Target

    fleet = Fleet(kubeconfig, context, hub_address=options.hub_address(address))
    return Target(kubeconfig, context), fleet


def _proposal(
    files: Files,
    recursive: bool,
    selector: Selector,
    members: Members,
    changes: Mapping[str, object],
) -> "Proposal":
    from muster_cli.bundles.proposal import Proposal, selector_of
    from muster_cli.bundles.reading import read_manifests

    with options.checking("--member-selector"):
        chosen = None if selector is None else selector_of(selector)
    names = tuple(options.member_names(members)) if members else None
    documents = read_manifests(files, recursive=recursive) if files else None
    return Proposal(
        documents=documents, member_selector=chosen, members=names, changes=dict(changes)
    )
