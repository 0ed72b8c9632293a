"""muster members, describe, wait, label, suspend and resume"""

from typing import Annotated

import typer

from muster_cli.commands import completion, options
from muster_cli.commands.options import (
    Context,
    HubAddress,
    Kubeconfig,
    Name,
    Namespace,
    Output,
    Timeout,
)
from muster_cli.errors import Usage

app = typer.Typer()


@app.command()
def members(
    selector: Annotated[str, typer.Option("--selector", "-l", help="A label selector.")] = "",
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List the members."""
    from muster_cli.fleet import showing
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target
    from muster_kube.syntax.selectors import parse_labels

    with options.checking("--selector"):
        parse_labels(selector)
    run(showing.members(Target(kubeconfig, context), selector, output))


@app.command()
def describe(
    what: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="A member's name, or serviceimport/SERVICE.",
            autocompletion=completion.members,
        ),
    ],
    service: Annotated[
        str, typer.Argument(metavar="SERVICE", help="After serviceimport.", show_default=False)
    ] = "",
    namespace: Namespace = None,
    hub_address: HubAddress = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show a member, or a multi-cluster service, in full."""
    from muster_cli.running import run

    address = options.hub_address(hub_address)
    if service or "/" in what:
        from muster_cli.client import Fleet
        from muster_cli.services import describing

        name, within = _service_name(what, service), options.namespace(namespace)
        run(describing.describe(Fleet(kubeconfig, context, hub_address=address), name, within))
    else:
        from muster_cli.fleet import showing
        from muster_kube.kubeconfig import Target

        options.member_name(what)
        if namespace is not None:
            raise Usage("a member has no namespace. For a service, write serviceimport/NAME")
        run(showing.describe(Target(kubeconfig, context), what, address))


def _service_name(what: str, service: str) -> str:
    from muster_cli.services.kind import SERVICE_IMPORTS
    from muster_kube.syntax.names import is_dns_label

    kind, _, name = (f"{what}/{service}" if service else what).partition("/")
    if not SERVICE_IMPORTS.answers_to(kind):
        raise Usage(f"cannot describe {kind!r}. Name one member, or serviceimport/NAME")
    if not is_dns_label(name):
        raise Usage(f"{name!r} is not the name of a service. Write serviceimport/NAME -n NAMESPACE")
    return name


@app.command()
def wait(
    name: Name,
    for_: Annotated[
        str,
        typer.Option(
            "--for", metavar="CONDITION[=STATUS]", help="Such as Joined or Healthy=False."
        ),
    ] = "ReadyToJoin",
    timeout: Timeout = "60s",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Wait for a condition of a member."""
    from muster_cli.fleet import waiting
    from muster_cli.running import run
    from muster_hub.api import ConditionType
    from muster_kube.kubeconfig import Target

    type_, _, status = for_.removeprefix("condition=").partition("=")
    types = {each.lower(): each for each in ConditionType}
    status = status.capitalize() or "True"
    if type_.lower() not in types:
        raise Usage(f"--for: {type_!r} is not one of {', '.join(ConditionType)}")
    if status not in ("True", "False", "Unknown"):
        raise Usage(f"--for: {status!r} is not one of True, False, Unknown")
    hub, seconds = Target(kubeconfig, context), options.seconds("--timeout", timeout)
    run(waiting.wait(hub, name, types[type_.lower()], status, timeout=seconds))


@app.command()
def label(
    name: Name,
    labels: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUE|KEY-...", help="KEY- removes a label.")
    ],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Set or remove a member's labels."""
    from muster_cli.fleet import editing
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    edits = options.edits("a label", labels)
    options.labels([f"{key}={value or ''}" for key, value in edits.items()])
    run(editing.label(Target(kubeconfig, context), name, edits))


@app.command()
def suspend(name: Name, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Cut a member's access, and keep everything else."""
    _set_suspended(name, True, kubeconfig, context)


@app.command()
def resume(name: Name, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Restore a suspended member's access."""
    _set_suspended(name, False, kubeconfig, context)


def _set_suspended(name: str, suspended: bool, kubeconfig: Kubeconfig, context: Context) -> None:
    from muster_cli.fleet import editing
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    run(editing.set_suspended(Target(kubeconfig, context), name, suspended))
