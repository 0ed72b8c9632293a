"""muster members, describe, wait, label, suspend and resume"""

from typing import Annotated

import typer

from muster_cli.commands import options
from muster_cli.commands.options import Context, Kubeconfig, Name, Output, Timeout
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
    from muster_kube.selectors import parse_labels

    with options.checking("--selector"):
        parse_labels(selector)
    run(showing.members(Target(kubeconfig, context), selector, output))


@app.command()
def describe(name: Name, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Show a member's conditions, kinds and events."""
    from muster_cli.fleet import showing
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    run(showing.describe(Target(kubeconfig, context), name))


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
    labels: Annotated[list[str], typer.Argument(metavar="KEY=VALUE|KEY-...")],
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
