"""Turns a kubeconfig context into what an HTTPS request needs."""

import asyncio
import base64
import math
import ssl
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from muster_kube.auth import plugins
from muster_kube.errors import ConfigError
from muster_kube.kubeconfig import Context
from muster_proto.proxies import proxy_for

_TOKEN_FILE_SECONDS = 60
_RENEW = "Fix the kubeconfig, or get a new one"


@dataclass(frozen=True)
class Credentials:
    server: str
    server_name: str | None
    proxy: str | None
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    impersonation: list[tuple[str, str]]
    """Headers."""
    reload_at: float
    """The Unix time after which they must be loaded again."""


class _Impersonation(msgspec.Struct, rename="kebab"):
    """Ignoring these keys would leave a user with more rights than they chose."""

    user: str = msgspec.field(name="as", default="")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    def headers(self) -> list[tuple[str, str]]:
        fields = {"User": [self.user], "Uid": [self.as_uid], "Group": self.as_groups}
        fields |= {f"Extra-{quote(key, safe='')}": each for key, each in self.as_user_extra.items()}
        return [(f"Impersonate-{k}", v) for k, values in fields.items() for v in values if v]


async def load(context: Context) -> Credentials:
    cluster, user = context.cluster, context.user
    server = cluster["server"].rstrip("/")
    if "://" not in server:
        server = f"https://{server}"
    elif server.lower().startswith("http://"):  # Like kubectl, send no credential in the clear.
        user = {key: value for key, value in user.items() if key.partition("-")[0] == "as"}
    reload_at = time.time() + _TOKEN_FILE_SECONDS if "tokenFile" in user else math.inf
    try:
        if "exec" in user or "auth-provider" in user:
            user, reload_at = await plugins.resolve(context)
        return Credentials(
            server=server,
            server_name=cluster.get("tls-server-name"),
            proxy=cluster.get("proxy-url") or _proxy_from_environment(server),
            tls=await asyncio.to_thread(_tls, cluster, user),
            authorization=_authorization(user),
            impersonation=msgspec.convert(user, _Impersonation).headers(),
            reload_at=reload_at,
        )
    except (OSError, ValueError, TypeError) as error:
        cause = " ".join(_cause(error).split())
        raise ConfigError(
            f"cannot load credentials of context {context.name!r}: {cause}"
        ) from error


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"cannot read {error.filename}: {error.strerror}. Correct its path in the kubeconfig"
    return str(error)


def _authorization(user: dict[str, Any]) -> str | None:
    token = Path(user["tokenFile"]).read_text() if "tokenFile" in user else user.get("token")
    if token:
        return f"Bearer {str(token).strip()}"
    if "username" in user and "password" in user:
        return (
            "Basic " + base64.b64encode(f"{user['username']}:{user['password']}".encode()).decode()
        )
    return None


def _tls(cluster: dict[str, Any], user: dict[str, Any]) -> ssl.SSLContext:
    insecure = cluster.get("insecure-skip-tls-verify", False)
    if not isinstance(insecure, bool):  # Or the text "false" would count as true.
        raise ValueError("insecure-skip-tls-verify must be true or false, without quotes")
    authority = _pem(cluster, "certificate-authority")
    try:
        tls = ssl.create_default_context(
            cadata=authority.decode("ascii", "ignore") if authority else None
        )
    except ssl.SSLError as error:
        raise ValueError(f"its certificate-authority is not in PEM. {_RENEW}") from error
    # Python 3.13 refuses a CA without key identifiers. Old clusters have one, and kubectl takes it.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if certificate := _pem(user, "client-certificate"):
        with tempfile.NamedTemporaryFile(buffering=0) as pair:  # `ssl` reads keys only from files.
            pair.write(certificate + b"\n" + (_pem(user, "client-key") or b""))
            try:
                tls.load_cert_chain(pair.name, password="")  # Or OpenSSL would prompt for one.
            except ssl.SSLError as error:
                raise ValueError(
                    "its client-certificate and client-key are not a matching, unencrypted pair "
                    f"in PEM. {_RENEW}"
                ) from error
    return tls


def _pem(entry: dict[str, Any], key: str) -> bytes | None:
    """`None` only if it is not given. An empty CA must not mean the system's."""
    if f"{key}-data" not in entry and key not in entry:
        return None
    inline = entry.get(f"{key}-data")
    try:
        pem = base64.b64decode(inline) if inline else Path(entry[key]).read_bytes()
    except ValueError as error:
        raise ValueError(f"its {key}-data is not base64. {_RENEW}") from error
    if not pem:
        raise ValueError(f"its {key} is empty. {_RENEW}")
    return pem


def _proxy_from_environment(server: str) -> str | None:
    try:
        url = urlsplit(server)
        port = url.port or 443
    except ValueError as error:
        raise ValueError(f"its server {server} is not a URL. {_RENEW}") from error
    return proxy_for(url.hostname or "", port) if url.scheme == "https" else None
