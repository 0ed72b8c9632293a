"""Options that several commands share, and the checks on their values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from muster_cli.commands import completion
from muster_cli.errors import Usage
from muster_cli.install.edits import SetEdit
from muster_hub.names import check_member_name
from muster_kube.syntax.durations import parse_seconds
from muster_kube.syntax.names import check_label, is_dns_label
from muster_member.names import NAMESPACE


@contextmanager
def checking(what: str = "") -> Iterator[None]:
    """Turns the ValueError of a parser into bad usage."""
    try:
        yield
    except ValueError as error:
        raise Usage(f"{what}: {error}" if what else str(error)) from error


def member_name(name: str | None) -> str | None:
    with checking():
        return None if name is None else check_member_name(name)


def member_names(given: list[str] | None) -> list[str]:
    with checking("--member"):
        return [check_member_name(name) for names in given or () for name in names.split(",")]


def namespace(name: str | None) -> str:
    if name is not None and not is_dns_label(name):
        raise Usage(f"--namespace: {name!r} is not the name of a namespace")
    return name or ""


def hub_address(address: str | None) -> str | None:
    from muster_proto.channel import check_address

    with checking("--hub-address"):
        return None if address is None else check_address(address)


def seconds(option: str, text: str) -> float:
    with checking(option):
        return parse_seconds(text)


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    result = {}
    for pair in given or ():
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise Usage(f"{option}: {pair!r} is not KEY=VALUE")
        result[key] = value
    return result


def edits(option: str, given: list[str] | None) -> dict[str, str | None]:
    """KEY=VALUE sets and KEY- removes, as in kubectl."""
    removed = [each for each in given or () if each.endswith("-") and "=" not in each]
    rest = [each for each in given or () if each not in removed]
    return {**dict.fromkeys(each[:-1] for each in removed), **pairs(option, rest)}


def listen_address(text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and 0 < int(port) < 2**16):
        raise Usage(f"--metrics-listen: {text!r} is not HOST:PORT, such as 127.0.0.1:8080")
    return host.strip("[]"), int(port)


def labels(given: list[str] | None) -> dict[str, str]:
    result = pairs("a label", given)
    with checking():
        for key, value in result.items():
            check_label(key, value)
    return result


def workload(
    image: str | None, external: bool, pull_secrets: list[str] | None
) -> dict[str, object]:
    """Changes to the options of an installation. `None` keeps what is installed."""
    if image is not None and external:
        raise Usage("--image and --external exclude each other. Pass one of them")
    if image is not None and image.split() != [image]:
        raise Usage(f"--image: {image!r} is not an image, such as registry.example/muster:1.0")
    return {
        "image": "" if external else image,
        "pull_secrets": list(filter(None, pull_secrets)) if pull_secrets else None,
    }


def grants(
    allow_read: list[str] | None,
    allow_namespace: list[str] | None,
    allow_apply: bool | None,
    enable_services: bool | None,
) -> dict[str, object]:
    """Changes to the rights that a member's admin has added."""
    return {
        "allow_read": _set_edit("--allow-read", allow_read, _check_readable),
        "allow_namespace": _set_edit("--allow-namespace", allow_namespace, _check_writable),
        "allow_apply": allow_apply,
        "enable_services": enable_services,
    }


def _set_edit(option: str, given: list[str] | None, check: Callable[[str], None]) -> SetEdit:
    """NAME adds and NAME- withdraws."""
    names = [name for each in given or () for name in each.split(",")]
    added = frozenset(name for name in names if not name.endswith("-"))
    withdrawn = frozenset(name[:-1] for name in names if name.endswith("-"))
    with checking(option):
        for name in sorted(added | withdrawn):
            check(name)
        if both := added & withdrawn:
            raise ValueError(f"{min(both)} is both added and withdrawn")
    return SetEdit(added, withdrawn)


def _check_writable(namespace: str) -> None:
    if not is_dns_label(namespace):
        raise ValueError(f"{namespace!r} is not the name of a namespace")
    if namespace == NAMESPACE:
        raise ValueError(f"{NAMESPACE} is the agent's own, and no bundle may write there")


def _check_readable(name: str) -> None:
    from muster_proto.kinds import kind_of

    if kind_of(name).is_built_in:
        raise ValueError(f"every agent may read {name}. Leave it out")


class Format(StrEnum):
    WIDE = "wide"
    NAME = "name"
    JSON = "json"
    YAML = "yaml"


Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use this kubeconfig file alone.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig context.")]
Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        help="The member's name.",
        callback=member_name,
        autocompletion=completion.members,
    ),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Default: that of the context.")
]
Members = Annotated[
    list[str] | None,
    typer.Option(
        "--member",
        metavar="NAME",
        help="Only this member. May be repeated.",
        autocompletion=completion.members,
    ),
]
MemberSelector = Annotated[
    str, typer.Option(metavar="SELECTOR", help="Only the members with these labels.")
]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Label the member.")
]
Output = Annotated[Format | None, typer.Option("--output", "-o", help="The output format.")]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="How long to wait.")]
HubAddress = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Reach the hub here, as through a port-forward."),
]
MemberContext = Annotated[
    str | None, typer.Option(metavar="NAME", help="The member cluster's kubeconfig context.")
]
MemberKubeconfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The member cluster's kubeconfig, if it is another file."),
]
Image = Annotated[
    str | None, typer.Option("--image", metavar="IMAGE", help="Run a Deployment of this image.")
]
External = Annotated[
    bool, typer.Option("--external", help="Install all but the Deployment; you run the process.")
]
PullSecrets = Annotated[
    list[str] | None,
    typer.Option("--image-pull-secret", metavar="NAME", help='A pull Secret. "" removes all.'),
]
AllowNamespace = Annotated[
    list[str] | None,
    typer.Option(metavar="NS", help="Let bundles write ConfigMaps there. NS- withdraws that."),
]
AllowApply = Annotated[
    bool | None,
    typer.Option(
        "--allow-apply/--no-allow-apply",
        help="Let bundles write anything. This makes their authors cluster-admin on the member.",
    ),
]
EnableServices = Annotated[
    bool | None,
    typer.Option(
        "--enable-services/--no-enable-services",
        help="Export and import multi-cluster services. Withdrawing this deletes the imports.",
    ),
]
AllowRead = Annotated[
    list[str] | None,
    typer.Option(
        metavar="RESOURCE",
        help="Let the agent read one more kind, such as jobs.batch. RESOURCE- withdraws it.",
    ),
]
WriteKubeconfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="With --external: write a kubeconfig for the ServiceAccount here."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the YAML, and contact no cluster.")]
MetricsListen = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz.")
]
