"""A kubeconfig for a process that runs outside its cluster, as its ServiceAccount."""

import base64
from datetime import datetime
from pathlib import Path

import msgspec

from muster_cli import progress
from muster_cli.errors import Failure, Usage
from muster_cli.files import write_private
from muster_kube.client import Client
from muster_kube.models import ServiceAccount
from muster_kube.resource import Model

_YEAR_SECONDS = 365 * 24 * 3600


class _Token(Model, frozen=True):
    token: str
    expiration_timestamp: datetime


class _TokenRequest(Model, frozen=True):
    status: _Token


def check_destination(path: Path | None, *, account: str, image: str) -> None:
    """Before anything is changed. A file is replaced only if an earlier run wrote it."""
    if path is None:
        return
    if image:
        raise Usage("--write-kubeconfig is for a process that you run yourself. Pass --external")
    try:
        if not path.parent.is_dir():
            raise Failure(f"there is no folder {path.parent}. Make it, or name another file")
        if path.exists() and path.stat().st_size and _marker(account) not in path.read_bytes():
            raise Failure(f"{path} exists and holds something else. Name another file")
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}. Name another file") from error


async def write_kubeconfig(client: Client, path: Path, *, account: str, namespace: str) -> None:
    body = await client.request(
        "POST",
        ServiceAccount.resource.path(namespace, account, "token"),
        body={"spec": {"expirationSeconds": _YEAR_SECONDS}},
    )
    issued = msgspec.json.decode(body, type=_TokenRequest).status
    cluster = dict(client.context.cluster)
    if authority := cluster.pop("certificate-authority", None):
        cluster["certificate-authority-data"] = base64.b64encode(
            Path(authority).read_bytes()
        ).decode()
    name = _context_name(account)
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": issued.token}}],
    }
    try:
        write_private(path, msgspec.json.format(msgspec.json.encode(config)))
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}. Name another file") from error
    progress.done(f"Wrote {path}. Its token lasts until {issued.expiration_timestamp:%F %R} UTC")


def _context_name(account: str) -> str:
    return f"{account}-external"


def _marker(account: str) -> bytes:
    """In the JSON written above. Had kubectl merged into the file, it would be YAML."""
    return f'"current-context": "{_context_name(account)}"'.encode()
