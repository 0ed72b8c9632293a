"""Runs a kubeconfig's exec plugin or auth provider.

The `kubernetes` package would run a plugin with no deadline, and let it read the command's input.
"""

import asyncio
import base64
import math
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from muster_kube.kubeconfig import Context
from muster_kube.resource import Model

_EXPIRY_MARGIN_SECONDS = 10
_UNATTENDED_SECONDS = 60.0
_ATTENDED_SECONDS = 300.0  # Time to log in with a browser.
_CLUSTER_KEYS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)


class _Variable(Model, frozen=True):
    name: str
    value: str


class _Plugin(Model, frozen=True):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None


class _Issued(Model, frozen=True):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Answer(Model, frozen=True):
    api_version: str
    status: _Issued


async def resolve(context: Context) -> tuple[dict[str, Any], float]:
    """The user entry with what was issued, and the Unix time at which to ask again."""
    if "exec" not in context.user:
        return context.user | await asyncio.to_thread(_provided, context), math.inf
    try:
        plugin = msgspec.convert(context.user["exec"], _Plugin)
    except msgspec.ValidationError as error:
        raise ValueError(f"its exec entry is not valid: {error}. Fix the kubeconfig") from error
    issued = _issued(plugin, await _run(plugin, context.cluster))
    user = context.user | ({"token": issued.token} if issued.token else {})
    if issued.client_certificate_data and issued.client_key_data:
        user["client-certificate-data"] = _base64(issued.client_certificate_data.encode())
        user["client-key-data"] = _base64(issued.client_key_data.encode())
    expiry = issued.expiration_timestamp
    return user, expiry.timestamp() - _EXPIRY_MARGIN_SECONDS if expiry else math.inf


async def _run(plugin: _Plugin, cluster: dict[str, Any]) -> bytes:
    name = f"the plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ValueError(f"{name} has interactiveMode: Always. Run this in a terminal")
    attended = interactive or os.isatty(2)
    seconds = _ATTENDED_SECONDS if attended else _UNATTENDED_SECONDS
    env = {**os.environ, **{each.name: each.value for each in plugin.env or ()}}
    env["KUBERNETES_EXEC_INFO"] = _request(plugin, cluster, interactive=interactive)
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or (),
            env=env,
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
            stderr=None if attended else PIPE,  # Its prompts are for a person, not for a log.
            start_new_session=not attended,  # So that what it has started can be ended with it.
        )
    except OSError as error:
        hint = plugin.install_hint or "Install it, or correct its path in the kubeconfig"
        raise ValueError(f"cannot run {name}: {error.strerror}. {hint}") from error
    try:
        async with asyncio.timeout(seconds):
            out, said = await process.communicate()
    except BaseException as error:
        with suppress(ProcessLookupError):
            process.kill() if attended else os.killpg(process.pid, signal.SIGKILL)
        if isinstance(error, TimeoutError):
            message = f"{name} gave no answer in {seconds:g} s. Run it by hand to see why"
            raise ValueError(message) from error
        raise
    if process.returncode:
        why = (said or b"").decode(errors="replace").strip().rstrip(".")[-500:]
        failure = f"{name} returned {process.returncode}: {why}".removesuffix(": ")
        raise ValueError(f"{failure}. Log in again, or run it by hand to see why")
    return out


def _request(plugin: _Plugin, cluster: dict[str, Any], *, interactive: bool) -> str:
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = info = {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}
        if file := cluster.get("certificate-authority"):
            info.setdefault("certificate-authority-data", _base64(Path(file).read_bytes()))
        for each in msgspec.convert(cluster.get("extensions", []), list[dict[str, Any]]):
            if each.get("name") == "client.authentication.k8s.io/exec":
                info["config"] = each.get("extension")
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    return msgspec.json.encode(request).decode()


def _issued(plugin: _Plugin, out: bytes) -> _Issued:
    """An answer without a credential is refused, or the command would go on anonymously."""
    try:
        answer = msgspec.json.decode(out, type=_Answer)
    except msgspec.DecodeError as error:
        problem = f"printed no ExecCredential ({error})"
    else:
        issued = answer.status
        if answer.api_version != plugin.api_version:
            problem = f"answered in {answer.api_version}, not {plugin.api_version}"
        elif issued.token or (issued.client_certificate_data and issued.client_key_data):
            return issued
        else:
            problem = "gave neither a token nor a certificate with its key"
    raise ValueError(f"the plugin {plugin.command} {problem}. Check its entry in the kubeconfig")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _provided(context: Context) -> dict[str, str]:
    # Importing `kubernetes` doubles a command's time.
    from kubernetes.client.configuration import Configuration
    from kubernetes.config.config_exception import ConfigException
    from kubernetes.config.kube_config import KubeConfigLoader

    alone = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": context.cluster["server"]}}],
        "users": [{"name": "it", "user": {"auth-provider": context.user["auth-provider"]}}],
    }
    settings = Configuration()
    try:
        KubeConfigLoader(alone).load_and_set(settings)
    except ConfigException as error:
        raise ValueError(f"{error}. Log in again") from error
    if not (token := settings.api_key.get("BearerToken")):
        raise ValueError("its auth-provider gives no token. Log in again")
    return {"token": token.removeprefix("Bearer ")}
