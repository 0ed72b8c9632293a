"""A pod's state as kubectl words it, which says far more than its phase."""

from collections.abc import Sequence
from typing import NamedTuple

from muster_proto.kinds import text_of
from muster_proto.objects_pb2 import Condition, ContainerState, ContainerStatus, Pod


class PodSummary(NamedTuple):
    status: str
    """Such as Running, CrashLoopBackOff, Init:0/1 or Terminating."""
    ready: int
    containers: int
    """Sidecars count, and other init containers do not."""
    restarts: int
    last_restart: int
    """In Unix seconds, or 0 if not known."""


def summarize(pod: Pod) -> PodSummary:
    spec, status = pod.spec, pod.status
    conditions = status.conditions[:]
    sidecars = {c.name for c in spec.init_containers[:] if c.restart_policy == "Always"}

    ready = 0
    init_status = ""
    counted: list[ContainerStatus] = []
    for position, container in enumerate(status.init_container_statuses[:]):
        counted.append(container)
        state = container.state
        if state.HasField("terminated") and state.terminated.exit_code == 0:
            continue
        if container.name in sidecars and container.started:
            ready += container.ready
            continue
        init_status = f"Init:{_init_obstacle(state) or f'{position}/{len(spec.init_containers)}'}"
        break

    wording = init_status or _overall(pod, conditions)
    # A sidecar that fails later looks like an unfinished start, but the condition tells them apart.
    if not init_status or _holds(conditions, "Initialized"):
        containers = status.container_statuses[:]
        counted = [c for c in counted if c.name in sidecars] + containers
        wording, running = _of_containers(containers, conditions, otherwise=wording)
        ready += running

    if pod.metadata.HasField("deletion_timestamp"):
        if status.reason == "NodeLost":
            wording = "Unknown"
        elif status.phase not in ("Succeeded", "Failed"):
            wording = "Terminating"

    restarts = sum([c.restart_count for c in counted])
    last = max([c.last_state.terminated.finished_at.seconds for c in counted]) if restarts else 0
    return PodSummary(wording, ready, len(spec.containers) + len(sidecars), restarts, last)


def _overall(pod: Pod, conditions: Sequence[Condition]) -> str:
    for condition in conditions:
        if condition.reason == "SchedulingGated" and condition.type == "PodScheduled":
            return "SchedulingGated"
    return text_of(pod.status.reason or pod.status.phase)


def _init_obstacle(state: ContainerState) -> str:
    if state.HasField("terminated"):
        return _ending(state.terminated)
    return "" if state.waiting.reason == "PodInitializing" else text_of(state.waiting.reason)


def _of_containers(
    containers: Sequence[ContainerStatus], conditions: Sequence[Condition], *, otherwise: str
) -> tuple[str, int]:
    """The status, which the first container that is not running decides, and how many are ready."""
    first = ""
    ready = 0
    for container in containers:
        state = container.state
        if state.HasField("waiting") and state.waiting.reason:
            first = first or text_of(state.waiting.reason)
        elif state.HasField("terminated"):
            first = first or _ending(state.terminated)
        elif container.ready and state.HasField("running"):
            ready += 1

    wording = first or otherwise
    if wording == "Completed" and ready:  # A container that is done must not hide those that run.
        wording = "Running" if _holds(conditions, "Ready") else "NotReady"
    return wording, ready


def _ending(terminated: ContainerState.Terminated) -> str:
    if terminated.reason:
        return text_of(terminated.reason)
    if terminated.signal:
        return f"Signal:{terminated.signal}"
    return f"ExitCode:{terminated.exit_code}"


def _holds(conditions: Sequence[Condition], name: str) -> bool:
    return any(c.type == name and c.status == "True" for c in conditions)
