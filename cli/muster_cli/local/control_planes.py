"""Any number of local clusters, with one etcd and one kubeconfig between them."""

import asyncio
import shutil
from collections.abc import Sequence
from pathlib import Path

from muster_cli.errors import Failure
from muster_cli.local import programs
from muster_cli.local.cluster import Cluster, write_kubeconfig
from muster_cli.local.etcd import Etcd
from muster_cli.local.processes import Processes

__all__ = ["Cluster", "ControlPlanes"]

_SERVICE_CIDRS = [f"10.{block}.0.0/16" for block in range(96, 256)]


class ControlPlanes:
    """Starts from nothing: the state of earlier control planes in `directory` is discarded.

    `processes` owns everything that is started, so its `stop_all` is how they end.
    """

    def __init__(self, directory: Path, processes: Processes) -> None:
        self.directory = directory.absolute()
        self.kubeconfig = self.directory / "kubeconfig"
        self.clusters: dict[str, Cluster] = {}
        self.state = self.directory / "control-planes"
        self._processes = processes
        self._etcd: Etcd | None = None

    async def start(
        self, *names: str, controllers: bool = True, flags: Sequence[str] = ()
    ) -> list[Cluster]:
        """Returns when all are ready. `flags` are added to those of each kube-apiserver."""
        managers = ["kube-controller-manager"] if controllers else []
        found = await programs.find("etcd", "kube-apiserver", *managers)
        if len({*names, *self.clusters}) != len(names) + len(self.clusters):
            raise ValueError(f"a cluster's name can be used only once: {', '.join(names)}")
        if len(names) + len(self.clusters) > len(_SERVICE_CIDRS):
            raise Failure(f"at most {len(_SERVICE_CIDRS)} clusters can run here. Ask for fewer")

        if self._etcd is None:
            self._claim_directory()
            self._etcd = Etcd(found["etcd"], self.state / "etcd", self._processes)
        for name in names:
            self.clusters[name] = Cluster(
                name,
                service_cidr=_SERVICE_CIDRS[len(self.clusters)],
                flags=flags,
                folder=self.state / "clusters" / name,
                kubeconfig=self.kubeconfig,
                programs=found,
                etcd=self._etcd,
                processes=self._processes,
            )
            write_kubeconfig(self.kubeconfig, list(self.clusters.values()))

        await self._etcd.until_listening()
        try:
            async with asyncio.TaskGroup() as group:
                for name in names:
                    group.create_task(self.clusters[name].restart(), name=f"start {name}")
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [self.clusters[name] for name in names]

    def _claim_directory(self) -> None:
        if "etcd" in self._processes.running():
            raise Failure(
                f"a fleet already runs in {self.directory}. "
                f"Stop it with: muster dev down --dir {self.directory}"
            )
        ours = self.state / ".made-by-muster"
        try:
            for path in (self.kubeconfig, self.state):
                if path.exists() and not ours.exists():
                    raise Failure(f"{path} exists and is not from muster. Name another directory")
            shutil.rmtree(self.state, ignore_errors=True)
            self.state.mkdir(mode=0o700, parents=True)
            ours.touch()
            self.directory.chmod(0o700)
        except OSError as error:
            raise Failure(
                f"cannot write to {self.directory}: {error.strerror}. Name another directory"
            ) from error
