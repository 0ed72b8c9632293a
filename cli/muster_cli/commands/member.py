"""muster member ..."""

from typing import Annotated

import typer

from muster_cli.commands import options
from muster_cli.commands.options import (
    AllowApply,
    AllowNamespace,
    AllowRead,
    Context,
    EnableServices,
    External,
    Image,
    Kubeconfig,
    MetricsListen,
    PullSecrets,
    WriteKubeconfig,
)
from muster_member.names import INVITATION_SECRET

app = typer.Typer(help="Run and look after an agent. These need only the member's kubeconfig.")


@app.command("run")
def run_agent(
    metrics_listen: MetricsListen = None,
    invitation_secret: Annotated[
        str, typer.Option(metavar="NAME", help="The Secret in muster-agent to enrol with.")
    ] = INVITATION_SECRET,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run the member agent in the foreground."""
    from muster_cli.daemons.member import serve
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    metrics = options.listen_address(metrics_listen)
    run(serve(Target(kubeconfig, context), invitation_secret, metrics), until_stopped=True)


@app.command()
def upgrade(
    image: Image = None,
    external: External = False,
    image_pull_secret: PullSecrets = None,
    allow_read: AllowRead = None,
    allow_namespace: AllowNamespace = None,
    allow_apply: AllowApply = None,
    enable_services: EnableServices = None,
    write_kubeconfig: WriteKubeconfig = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Upgrade the agent in place. Options left out keep their earlier values."""
    from muster_cli.install import member
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    changes = options.workload(image, external, image_pull_secret) | options.grants(
        allow_read, allow_namespace, allow_apply, enable_services
    )
    run(member.upgrade(Target(kubeconfig, context), changes, write_kubeconfig))


@app.command()
def pause(kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Stop the agent from writing what bundles deliver. It goes on reporting."""
    _set_paused(True, kubeconfig, context)


@app.command()
def resume(kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Let the agent write again."""
    _set_paused(False, kubeconfig, context)


def _set_paused(paused: bool, kubeconfig: Kubeconfig, context: Context) -> None:
    from muster_cli.install import member
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    run(member.set_paused(Target(kubeconfig, context), paused))


@app.command()
def uninstall(kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Remove the agent and its key. To remove the member from its hub too, use `muster leave`."""
    from muster_cli.install import member
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    run(member.uninstall(Target(kubeconfig, context)))
