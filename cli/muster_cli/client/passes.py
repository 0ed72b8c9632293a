"""A person's query certificate, cached so that most queries never touch the Kubernetes API."""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from muster_cli.errors import explained
from muster_cli.files import cache_dir, write_private
from muster_kube.errors import KubeError
from muster_kube.kubeconfig import Context, Target
from muster_proto.channel import Pass

_LIFETIME_SECONDS = 3600
_MARGIN_SECONDS = 120
_IDENTITY_FILES = ("tokenFile", "client-certificate")


class _Cached(msgspec.Struct):
    format: int
    use_until: float
    credentials: Pass


class Passes:
    def __init__(self, target: Target) -> None:
        self._target = target
        with _explaining():
            self.context = target.resolve()
        self._path = cache_dir() / "certificates" / f"{_identity(self.context)}.json"

    def cached(self) -> Pass | None:
        try:
            found = msgspec.json.decode(self._path.read_bytes(), type=_Cached)
        except (OSError, msgspec.DecodeError):
            return None
        return found.credentials if found.format == 1 and time.time() < found.use_until else None

    async def fresh(self, *, need_address: bool, instead_of: Pass | None = None) -> Pass | None:
        """`None` if a new one would be no different from `instead_of`."""
        # Importing these takes longer than a whole query with a cached certificate.
        from muster_cli.fleet import hub, signing
        from muster_hub.names import QUERY_SIGNER
        from muster_kube.client import Client

        with _explaining():
            async with Client(self._target) as client:
                info = await hub.require_info(client, address=need_address)
                old = instead_of and (instead_of.addresses, instead_of.authorities)
                if old == (info.addresses, info.authorities):
                    return None
                credentials = await signing.obtain(
                    client, info, signer=QUERY_SIGNER, name="query", seconds=_LIFETIME_SECONDS
                )
        with contextlib.suppress(OSError):  # Without a cache, queries are only slower.
            self._save(credentials)
        return credentials

    def _save(self, credentials: Pass) -> None:
        folder, now = self._path.parent, time.time()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        cached = _Cached(1, now + _LIFETIME_SECONDS - _MARGIN_SECONDS, credentials)
        write_private(self._path, msgspec.json.encode(cached))
        for other in folder.iterdir():
            if other.stat().st_mtime < now - _LIFETIME_SECONDS:
                other.unlink()


def _identity(context: Context) -> str:
    """Changes with the cluster, and with anything that says who the user is."""
    digest = hashlib.sha256(repr((context.cluster, context.user)).encode())
    for key in _IDENTITY_FILES:
        with contextlib.suppress(KeyError, OSError):
            digest.update(Path(context.user[key]).read_bytes())
    return digest.hexdigest()


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except KubeError as error:
        raise explained(error) from error
