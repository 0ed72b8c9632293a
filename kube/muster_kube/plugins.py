"""Runs a kubeconfig's exec plugin or auth provider, through the `kubernetes` package."""

import base64
import math
from datetime import datetime
from typing import Any

from kubernetes.client.configuration import Configuration
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

from muster_kube.kubeconfig import Context

_EXPIRY_MARGIN_SECONDS = 10


def resolve(context: Context) -> tuple[dict[str, Any], float]:
    """The user entry with what was issued, and the Unix time at which to ask again."""
    try:
        issued, expires = (
            _exec(context) if "exec" in context.user else (_provided(context), math.inf)
        )
    except ConfigException as error:
        raise ValueError(str(error)) from error
    return context.user | issued, expires - _EXPIRY_MARGIN_SECONDS


def _exec(context: Context) -> tuple[dict[str, str], float]:
    """Not through the package's loader, which would hide a failure and go on anonymously."""
    plugin = ConfigNode("exec", context.user["exec"])
    status = ExecProvider(plugin, None, ConfigNode("cluster", context.cluster)).run()
    issued = {"token": status["token"]} if status.get("token") else {}
    for source, key in (
        ("clientCertificateData", "client-certificate-data"),
        ("clientKeyData", "client-key-data"),
    ):
        if status.get(source):
            issued[key] = base64.b64encode(status[source].encode()).decode()
    expiry = status.get("expirationTimestamp")
    return issued, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf


def _provided(context: Context) -> dict[str, str]:
    alone = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": context.cluster["server"]}}],
        "users": [{"name": "it", "user": {"auth-provider": context.user["auth-provider"]}}],
    }
    settings = Configuration()
    KubeConfigLoader(alone).load_and_set(settings)
    if not (token := settings.api_key.get("BearerToken")):
        raise ValueError("its auth-provider gives no token. Log in again")
    return {"token": token.removeprefix("Bearer ")}
