"""One local cluster: a kube-apiserver and a kube-controller-manager, with no kubelet."""

import base64
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec

from muster_cli.files import write_private
from muster_cli.local.etcd import Etcd
from muster_cli.local.pki import Authority, write_signing_key
from muster_cli.local.processes import Process, Processes, free_port
from muster_cli.local.startup import until_ready
from muster_kube.client import Client
from muster_kube.errors import KubeError
from muster_kube.kubeconfig import Target

# Without kubelets, the node lifecycle and pod collection controllers would find every node dead
# and evict its pods, and the workload controllers would make pods that never start.
_CONTROLLERS = (
    "clusterrole-aggregation-controller",
    "endpoints-controller",
    "endpointslice-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "service-cidr-controller",
    "serviceaccount-controller",
)
_PROBE_SECONDS = 5


class Cluster:
    """Made by `ControlPlanes.start`. `target` is its admin context in the shared kubeconfig."""

    def __init__(
        self,
        name: str,
        *,
        service_cidr: str,
        flags: Sequence[str],
        folder: Path,
        kubeconfig: Path,
        programs: Mapping[str, Path],
        etcd: Etcd,
        processes: Processes,
    ) -> None:
        folder.mkdir(parents=True)
        self._authority = Authority(name, folder)
        self._admin = self._authority.issue("admin", group="system:masters")
        serving = self._authority.issue("kube-apiserver")
        self.name = name
        self.port = free_port()
        self.server = f"https://127.0.0.1:{self.port}"
        self.service_cidr = service_cidr
        self.ca_pem = self._authority.pem
        self.serving_certificate = serving.certificate
        self.serving_key = serving.key
        self.target = Target(kubeconfig, name)

        self.etcd = etcd
        self._processes = processes
        self._running: list[Process] = []
        self._api_server = [
            str(programs["kube-apiserver"]),
            *self._api_server_flags(folder),
            *flags,
        ]
        self._manager: list[str] = []
        if manager := programs.get("kube-controller-manager"):
            self._manager = [str(manager), *self._manager_flags(folder)]

    async def stop(self) -> None:
        """Ends its processes, as a crash would. Its objects stay in etcd."""
        while self._running:
            await self._running.pop().kill()  # A graceful end waits a minute for open watches.

    async def restart(self) -> None:
        """Stops it if it runs, and returns when it is ready again on the same port."""
        await self.stop()
        try:
            self._start("kube-apiserver", self._api_server)
            async with Client(self.target) as client:
                await self._until(client, "/readyz")
                await self._until(client, "/api/v1/namespaces/kube-system")
                await self._until(client, "/api/v1/namespaces/default/services/kubernetes")
                if self._manager:
                    self._start("kube-controller-manager", self._manager)
                    await self._until(client, "/api/v1/namespaces/default/serviceaccounts/default")
        except BaseException:
            await self.stop()
            raise

    def _start(self, program: str, argv: Sequence[str]) -> None:
        # An empty environment holds no proxy and no kubeconfig.
        self._running.append(self._processes.start(f"{self.name}-{program}", argv, env={}))

    async def _until(self, client: Client, path: str) -> None:
        await until_ready(partial(_answers, client, path), self.etcd.process, *self._running)

    def _api_server_flags(self, folder: Path) -> list[str]:
        signing_key = write_signing_key(folder / "service-accounts.key")
        return [
            *self.etcd.api_server_flags,
            f"--etcd-prefix=/{self.name}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # Endpoints may not hold a loopback address.
            f"--egress-selector-config-file={_write_dead_end(folder)}",
            f"--tls-cert-file={self.serving_certificate}",
            f"--tls-private-key-file={self.serving_key}",
            f"--client-ca-file={self._authority.certificate}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            f"--service-cluster-ip-range={self.service_cidr}",
            # The first refuses pods until their namespace has its default ServiceAccount.
            # The second gives new nodes a taint that only the node lifecycle controller lifts.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--profiling=false",
        ]

    def _manager_flags(self, folder: Path) -> list[str]:
        return [
            f"--kubeconfig={write_kubeconfig(folder / 'kubeconfig', [self])}",
            f"--controllers={','.join(_CONTROLLERS)}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]


def write_kubeconfig(path: Path, clusters: Sequence[Cluster]) -> Path:
    """One admin context for each cluster, under its name. The first is the current one."""

    def inline(content: bytes) -> str:
        return base64.b64encode(content).decode()

    entries: dict[str, list[object]] = {"clusters": [], "users": [], "contexts": []}
    for cluster in clusters:
        name = cluster.name
        server = {"server": cluster.server, "certificate-authority-data": inline(cluster.ca_pem)}
        user = {
            "client-certificate-data": inline(cluster._admin.certificate.read_bytes()),
            "client-key-data": inline(cluster._admin.key.read_bytes()),
        }
        entries["clusters"].append({"name": name, "cluster": server})
        entries["users"].append({"name": name, "user": user})
        entries["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    head = {"apiVersion": "v1", "kind": "Config", "current-context": clusters[0].name}
    # JSON, because PyYAML leaves a name like `n` unquoted and kubectl then reads a boolean.
    return write_private(path, msgspec.json.format(msgspec.json.encode(head | entries)))


def _write_dead_end(folder: Path) -> Path:
    """Routes what an API server would send to nodes, pods and services to a socket never made.

    Their addresses are made up, and `kubectl logs` or a webhook would otherwise dial them.
    """
    transport = {"uds": {"udsName": str(folder / "no-kubelet-runs-here")}}
    connection = {"proxyProtocol": "HTTPConnect", "transport": transport}
    config = {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    }
    return write_private(folder / "egress.json", msgspec.json.encode(config))


async def _answers(client: Client, path: str) -> bool:
    try:
        async with client.open("GET", path, timeout=_PROBE_SECONDS) as response:
            await response.read()
    except KubeError:
        return False
    return True
