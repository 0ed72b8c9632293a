"""muster hub ..."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from muster_cli.commands import options
from muster_cli.commands.options import (
    Context,
    DryRun,
    External,
    Image,
    Kubeconfig,
    MetricsListen,
    PullSecrets,
    Timeout,
    WriteKubeconfig,
)
from muster_cli.errors import Usage

app = typer.Typer(help="Install, run and look after the hub.")

_DATA_DIR = Path("~/.local/state/muster/hub")


class ServiceType(StrEnum):
    LOAD_BALANCER = "LoadBalancer"
    NODE_PORT = "NodePort"
    CLUSTER_IP = "ClusterIP"


@app.command()
def install(
    image: Image = None,
    external: External = False,
    address: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST:PORT",
            help='Where members reach the hub. Default, or "": the address of its Service.',
        ),
    ] = None,
    service_type: Annotated[ServiceType | None, typer.Option(help="Default: LoadBalancer.")] = None,
    service_annotation: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Annotate the Service. KEY- removes one."),
    ] = None,
    node_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The Service's node port. 0: any.")
    ] = None,
    image_pull_secret: PullSecrets = None,
    existing_ca: Annotated[
        bool | None,
        typer.Option("--existing-ca/--no-existing-ca", help="Wait for a restored CA; make none."),
    ] = None,
    replicas: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="More than 1 needs --database-secret.")
    ] = None,
    database_secret: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help='A Secret in muster-system that holds a postgresql:// URL. "": use SQLite.',
        ),
    ] = None,
    database_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="The URL's key in that Secret. Default: url.")
    ] = None,
    write_kubeconfig: WriteKubeconfig = None,
    dry_run: DryRun = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Install or upgrade the hub. Options left out keep their earlier values."""
    from muster_cli.install import hub
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target
    from muster_kube.syntax.names import is_dns_subdomain
    from muster_proto.channel import check_address

    with options.checking("--address"):
        addresses = [check_address(each) for each in address if each] if address else None
    # Neither is repeated, because the likely mistake is to pass the URL, with its password.
    if database_secret and not is_dns_subdomain(database_secret):
        raise Usage("--database-secret takes the name of a Secret. Put the URL in the Secret")
    if database_key is not None and not re.fullmatch(r"[-._A-Za-z0-9]+", database_key):
        raise Usage("--database-key takes a key of the Secret, such as url")
    changes = options.workload(image, external, image_pull_secret) | {
        "addresses": addresses,
        "existing_ca": existing_ca,
        "service_type": service_type and service_type.value,
        "node_port": node_port,
        "replicas": replicas,
        "database_secret": database_secret,
        "database_key": database_key,
    }
    annotations = options.edits("--service-annotation", service_annotation)
    if dry_run:
        hub.print_manifests(changes, annotations)
    else:
        run(hub.install(Target(kubeconfig, context), changes, annotations, write_kubeconfig))


@app.command("run")
def run_hub(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For members and queries.")
    ] = "127.0.0.1:7443",
    data_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help=f"Holds the inventory. Default: {_DATA_DIR}."),
    ] = None,
    database_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="MUSTER_DATABASE_URL",
            help="Keep it in PostgreSQL instead, which several replicas can share. "
            "Pass one with a password in the variable.",
        ),
    ] = None,
    metrics_listen: MetricsListen = None,
    certificate_lifetime: Annotated[
        str, typer.Option(metavar="DURATION", help="Of member and hub certificates.")
    ] = "8760h",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run the hub in the foreground."""
    from datetime import timedelta

    from muster_cli.daemons.hub import serve
    from muster_cli.running import run
    from muster_hub.hub import Options
    from muster_kube.kubeconfig import Target
    from muster_proto.channel import check_address

    with options.checking("--listen"):
        check_address(listen)
    lifetime = options.seconds("--certificate-lifetime", certificate_lifetime)
    if not 20 <= lifetime <= 87600 * 3600:
        raise Usage("--certificate-lifetime must be between 20s and 87600h")
    if database_url is not None:
        database_url = database_url.strip()  # A Secret made from a file ends with a newline.
        if data_dir:
            raise Usage("--data-dir and --database-url exclude each other. Pass one of them")
        if not database_url.startswith(("postgresql://", "postgres://")):
            raise Usage("--database-url must be like postgresql://USER:PASSWORD@HOST:PORT/NAME")
    settings = Options(
        listen=listen,
        data_dir=(data_dir or _DATA_DIR).expanduser(),
        database_url=database_url or "",
        certificate_lifetime=timedelta(seconds=lifetime),
    )
    metrics = options.listen_address(metrics_listen)
    run(serve(Target(kubeconfig, context), settings, metrics), until_stopped=True)


@app.command()
def uninstall(kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Remove the hub, its CRDs and its CA. Refuses while members remain."""
    from muster_cli.install import hub
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    run(hub.uninstall(Target(kubeconfig, context)))


@app.command()
def rotate_ca(
    status: Annotated[
        bool, typer.Option("--status", help="Start nothing; wait for a rotation under way.")
    ] = False,
    timeout: Timeout = "30s",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Move the fleet to a new CA, or show who has yet to move."""
    from muster_cli.fleet.rotation import rotate
    from muster_cli.running import run
    from muster_kube.kubeconfig import Target

    seconds = options.seconds("--timeout", timeout)
    run(rotate(Target(kubeconfig, context), start=not status, timeout=seconds))
