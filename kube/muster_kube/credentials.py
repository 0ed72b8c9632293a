"""Turns a kubeconfig context into what an HTTPS request needs."""

import base64
import math
import ssl
import tempfile
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from kubernetes.client.configuration import Configuration
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

from muster_kube.errors import ConfigError
from muster_kube.kubeconfig import Context
from muster_proto.proxies import proxy_for

_TOKEN_FILE_SECONDS = 60
_EXPIRY_MARGIN_SECONDS = 10
# The loader shares files of equal content across threads, so one load could delete another's.
_LOADING = threading.Lock()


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
    """The loader ignores these keys, which would leave a user with more rights than they chose."""

    user: str = msgspec.field(name="as", default="")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    def headers(self) -> list[tuple[str, str]]:
        fields = {"User": [self.user], "Uid": [self.as_uid], "Group": self.as_groups}
        fields |= {f"Extra-{quote(key, safe='')}": each for key, each in self.as_user_extra.items()}
        return [(f"Impersonate-{k}", v) for k, values in fields.items() for v in values if v]


def load(context: Context) -> Credentials:
    """Blocks: it reads files and may run an exec plugin."""
    try:
        # The loader would take the text "false" for true.
        if not isinstance(context.cluster.get("insecure-skip-tls-verify", False), bool):
            raise ValueError("insecure-skip-tls-verify must be true or false, without quotes")
        user, reload_at = _current_user(context)
        impersonation = msgspec.convert(user, _Impersonation).headers()
        # The loader passes keys through files. These go at once, not when the process exits.
        with _LOADING, tempfile.TemporaryDirectory() as scratch:
            settings = Configuration()
            loader = KubeConfigLoader(_alone(context, user), temp_file_path=scratch)
            loader.load_and_set(settings)
            tls = _tls(settings)
        proxy = context.cluster.get("proxy-url") or _proxy_from_environment(settings.host)
    except (ConfigException, OSError, ValueError, TypeError) as error:
        cause = " ".join(str(error).split())
        raise ConfigError(
            f"cannot load credentials of context {context.name!r}: {cause}"
        ) from error
    token = settings.api_key.get("BearerToken")
    return Credentials(
        server=settings.host,
        server_name=context.cluster.get("tls-server-name"),
        proxy=proxy,
        tls=tls,
        authorization=token.strip() if token else None,
        impersonation=impersonation,
        reload_at=reload_at,
    )


def _current_user(context: Context) -> tuple[dict[str, Any], float]:
    """Runs an exec plugin here, because the loader would hide its failure and go on anonymously."""
    user = context.user
    if "exec" not in user:
        return user, time.time() + _TOKEN_FILE_SECONDS if "tokenFile" in user else math.inf
    plugin, cluster = ConfigNode("exec", user["exec"]), ConfigNode("cluster", context.cluster)
    status = ExecProvider(plugin, None, cluster).run()
    issued = {"token": status["token"]} if status.get("token") else {}
    for source, key in (
        ("clientCertificateData", "client-certificate-data"),
        ("clientKeyData", "client-key-data"),
    ):
        if status.get(source):
            issued[key] = base64.b64encode(status[source].encode()).decode()
    expiry = status.get("expirationTimestamp")
    expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    rest = {key: value for key, value in user.items() if key != "exec"}
    return rest | issued, expires - _EXPIRY_MARGIN_SECONDS


def _alone(context: Context, user: dict[str, Any]) -> dict[str, Any]:
    return {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": context.cluster}],
        "users": [{"name": "it", "user": user}],
    }


def _tls(settings: Configuration) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Python 3.13 refuses a CA without key identifiers. Old clusters have one, and kubectl takes it.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    return tls


def _proxy_from_environment(server: str) -> str | None:
    url = urlsplit(server)
    return proxy_for(url.hostname or "", url.port or 443) if url.scheme == "https" else None
