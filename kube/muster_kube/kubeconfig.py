"""Chooses a cluster and a user from kubeconfig files, as kubectl does.

The `kubernetes` package lets the last file's current-context win, where kubectl takes the first,
and is slow to import. So files are read here, and only plugins are left to it.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import yaml

from muster_kube.errors import ConfigError

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Context:
    """One context. `cluster` and `user` are its kubeconfig entries, with absolute paths."""

    name: str
    namespace: str
    cluster: dict[str, Any]
    user: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Target:
    """The values of `--kubeconfig` and `--context`."""

    kubeconfig: Path | None = None
    context: str | None = None

    def resolve(self) -> Context:
        """Reads the files. Without any, a process in a pod gets its ServiceAccount."""
        paths = self._paths()
        if paths:
            return _choose([(path, _read(path)) for path in paths], self.context)
        if self.context is None and "KUBERNETES_SERVICE_HOST" in os.environ:
            return _in_cluster()
        raise ConfigError("no kubeconfig was found. Pass --kubeconfig or set KUBECONFIG")

    def _paths(self) -> list[Path]:
        if self.kubeconfig is not None:
            return [self.kubeconfig]
        listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
        paths = (Path(entry).expanduser() for entry in listed.split(os.pathsep) if entry)
        return [path for path in paths if path.exists()]


class _Names(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str | None = None


class _Entry(msgspec.Struct):
    name: str
    context: _Names | None = None
    cluster: dict[str, Any] | None = None
    user: dict[str, Any] | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    contexts: list[_Entry] | None = None
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None


def _read(path: Path) -> _File:
    try:
        return msgspec.convert(yaml.load(path.read_bytes(), yaml.CSafeLoader) or {}, _File)
    except OSError as error:
        raise ConfigError(
            f"cannot read the kubeconfig {path}: {error.strerror}. Check the path"
        ) from error
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise ConfigError(f"{path} is not a kubeconfig: {' '.join(str(error).split())}") from error


def _choose(files: list[tuple[Path, _File]], wanted: str | None) -> Context:
    contexts: dict[str, _Names] = {}
    clusters: dict[str, dict[str, Any]] = {}
    users: dict[str, dict[str, Any]] = {}
    for path, file in files:  # The first file to set anything wins.
        folder = path.absolute().parent
        wanted = wanted or file.current_context
        for entry in file.contexts or ():
            contexts.setdefault(entry.name, entry.context or _Names())
        for entry in file.clusters or ():
            clusters.setdefault(entry.name, _anchored(entry.cluster or {}, folder))
        for entry in file.users or ():
            users.setdefault(entry.name, _anchored(entry.user or {}, folder))

    choices = f"Its contexts are: {', '.join(sorted(contexts)) or 'none'}"
    if not wanted:
        raise ConfigError(f"the kubeconfig has no current context, so pass --context. {choices}")
    if wanted not in contexts:
        raise ConfigError(f"the kubeconfig has no context {wanted!r}. {choices}")
    names = contexts[wanted]
    cluster = clusters.get(names.cluster, {})
    if not isinstance(cluster.get("server"), str):
        raise ConfigError(f"context {wanted!r} names no cluster with a server. Fix the kubeconfig")
    if names.user and names.user not in users and not cluster["server"].startswith("http://"):
        raise ConfigError(
            f"context {wanted!r} names the user {names.user!r}, which the kubeconfig lacks. "
            "Add it, or list its file in KUBECONFIG"
        )
    return Context(wanted, names.namespace or "default", cluster, users.get(names.user, {}))


def _anchored(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths in a kubeconfig are relative to the file that holds them."""
    result = {key: value for key, value in entry.items() if value not in (None, "")}
    result |= {key: str(folder / str(result[key])) for key in _PATH_KEYS if key in result}
    plugin = result.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        result["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return result


def _in_cluster() -> Context:
    mount = "/var/run/secrets/kubernetes.io/serviceaccount"
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Context(
        name="in-cluster",
        namespace="default",
        cluster={"server": server, "certificate-authority": f"{mount}/ca.crt"},
        user={"tokenFile": f"{mount}/token"},
    )
