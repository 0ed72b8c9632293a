"""The Deployment of a hub or an agent, and what keeps its pod from running."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from muster_cli.check.facts import Withheld
from muster_cli.check.runner import Finding
from muster_cli.errors import Failure
from muster_cli.install.installation import Installation
from muster_kube.client import Client
from muster_kube.resource import Model, Object, Resource

_STARTING = ("ContainerCreating", "PodInitializing")


class Cause(Model, frozen=True, kw_only=True):
    """A condition, or the state of a container."""

    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.reason, self.message)))


class ContainerState(Model, frozen=True, kw_only=True):
    waiting: Cause | None = None
    terminated: Cause | None = None


class ContainerStatus(Model, frozen=True, kw_only=True):
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()


class WorkloadStatus(Model, frozen=True, kw_only=True):
    ready_replicas: int = 0
    conditions: tuple[Cause, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()


class Container(Model, frozen=True, kw_only=True):
    args: tuple[str, ...] = ()


class PodSpec(Model, frozen=True, kw_only=True):
    containers: tuple[Container, ...] = ()


class PodTemplate(Model, frozen=True, kw_only=True):
    spec: PodSpec = PodSpec()


class DeploymentSpec(Model, frozen=True, kw_only=True):
    replicas: int = 1
    template: PodTemplate = PodTemplate()


class Deployment(Object, frozen=True, kw_only=True):
    resource = Resource("apps/v1", "Deployment", "deployments")
    spec: DeploymentSpec = DeploymentSpec()
    status: WorkloadStatus = WorkloadStatus()


class Pod(Object, frozen=True, kw_only=True):
    resource = Resource("v1", "Pod", "pods")
    status: WorkloadStatus = WorkloadStatus()


@dataclass(frozen=True)
class Workload:
    name: str
    deployment: Deployment | None
    pods: Sequence[Pod] = ()

    @property
    def replicas(self) -> int:
        return self.deployment.spec.replicas if self.deployment else 0

    @property
    def ready(self) -> int:
        return self.deployment.status.ready_replicas if self.deployment else 0

    @property
    def args(self) -> list[str]:
        containers = self.deployment.spec.template.spec.containers if self.deployment else ()
        return [arg for container in containers for arg in container.args]


async def read_workload(client: Client, installation: Installation[Any]) -> Workload:
    name, namespace = installation.account, installation.namespace
    deployment = await client.get(Deployment, name, namespace)
    if deployment is None and await _is_external(client, installation):
        raise Withheld("it was installed with --external")
    pods = await client.list(Pod, namespace, labels=f"app.kubernetes.io/name={name}")
    return Workload(name, deployment, pods)


async def _is_external(client: Client, installation: Installation[Any]) -> bool:
    try:
        options = await installation.installed(client)
    except Failure:  # Helm, for one, keeps no options that the CLI can read.
        return False
    return options is not None and not options.image


def trouble(workload: Workload) -> Iterator[Finding]:
    deployment, subject = workload.deployment, f"Deployment {workload.name}"
    if deployment is None:
        yield Finding(subject, "it is missing")
    elif not deployment.spec.replicas:
        yield Finding(subject, "it is scaled to zero")
    elif not deployment.status.ready_replicas:
        yield Finding(subject, str(_refusal(deployment) or "no pod is ready"))
        yield from _pod_causes(workload)


def shortfall(workload: Workload) -> Iterator[Finding]:
    """For a workload that runs, but with fewer pods than it should have."""
    deployment, subject = workload.deployment, f"Deployment {workload.name}"
    if deployment and (ready := deployment.status.ready_replicas) < deployment.spec.replicas:
        yield Finding(subject, f"{ready} of {deployment.spec.replicas} replicas are ready")
        if refusal := _refusal(deployment):
            yield Finding(subject, str(refusal))
        yield from _pod_causes(workload)


def _refusal(deployment: Deployment) -> Cause | None:
    return next((c for c in deployment.status.conditions if c.type == "ReplicaFailure"), None)


def _pod_causes(workload: Workload) -> Iterator[Finding]:
    for pod in workload.pods:
        yield from (Finding(f"Pod {pod.metadata.name}", cause) for cause in _causes(pod))


def _causes(pod: Pod) -> Iterator[str]:
    for condition in pod.status.conditions:
        if (condition.type, condition.status) == ("PodScheduled", "False"):
            yield str(condition)
    for container in pod.status.container_statuses:
        stopped = container.state.waiting or container.state.terminated
        if stopped and stopped.reason not in _STARTING:
            last = container.last_state.terminated
            yield f"{stopped} (it last ended with {last.reason})" if last else str(stopped)
