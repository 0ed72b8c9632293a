"""Whether a delivered object has become what it was declared to be. No I/O."""

import msgspec

from muster_kube.resource import Model
from muster_proto.delivery_pb2 import Result

Outcome = tuple[Result.State.ValueType, str]

_READY: Outcome = Result.READY, ""


class _Condition(Model, frozen=True):
    type: str = ""
    status: str | bool = ""
    reason: str | None = None
    observed_generation: int | None = None

    @property
    def holds(self) -> bool:
        return str(self.status) == "True"


class _Rolling(Model, frozen=True):
    partition: int = 0


class _Strategy(Model, frozen=True):
    type: str = ""
    rolling_update: _Rolling = _Rolling()


class _Spec(Model, frozen=True):
    replicas: int = 1
    update_strategy: _Strategy = _Strategy()


class _Common(Model, frozen=True):
    observed_generation: int | None = None
    conditions: tuple[_Condition, ...] | None = None

    def condition(self, type_: str) -> _Condition | None:
        return next((each for each in self.conditions or () if each.type == type_), None)


class _Status(_Common, frozen=True):
    phase: str = ""
    replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    desired_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_available: int = 0


def readiness(kind: str, generation: int, spec: msgspec.Raw, status: msgspec.Raw) -> Outcome:
    """`kind` has its group, as in `Deployment.apps`."""
    if kind in ("Deployment.apps", "StatefulSet.apps", "DaemonSet.apps"):
        wanted = msgspec.json.decode(spec, type=_Spec)
        return _workload(kind, generation, wanted, msgspec.json.decode(status, type=_Status))
    try:
        # Some controllers write their observedGeneration as a string.
        common = msgspec.json.decode(status, type=_Common, strict=False)
    except msgspec.ValidationError:  # A status of its own design says nothing that can be read.
        return _READY
    if kind == "Job.batch":
        failed = common.condition("Failed")
        if failed and failed.holds:
            return Result.FAILED, f"the Job failed: {failed.reason}"
        return _awaited(common, "Complete", generation)
    if kind == "CustomResourceDefinition.apiextensions.k8s.io":
        return _awaited(common, "Established", generation)
    if kind == "Pod":
        phase = msgspec.json.decode(status, type=_Status).phase
        ended = {"Succeeded": _READY, "Failed": (Result.FAILED, "the Pod failed")}
        return ended.get(phase) or _awaited(common, "Ready", generation)
    return _awaited(common, "Ready", generation) if common.condition("Ready") else _READY


def _awaited(status: _Common, type_: str, generation: int) -> Outcome:
    condition = status.condition(type_)
    seen = (condition and condition.observed_generation) or status.observed_generation
    if condition is None or (seen is not None and seen < generation):
        return Result.PROGRESSING, f"waiting for the condition {type_}"
    if condition.holds:
        return _READY
    return Result.PROGRESSING, f"{type_} is {condition.status}: {condition.reason or 'no reason'}"


def _workload(kind: str, generation: int, spec: _Spec, status: _Status) -> Outcome:
    if (status.observed_generation or 0) < generation:
        return Result.PROGRESSING, "waiting for its controller"
    progressing = status.condition("Progressing")
    if progressing and progressing.reason == "ProgressDeadlineExceeded":
        return Result.FAILED, "the rollout has passed its progress deadline"
    wanted, updated, available = spec.replicas, status.updated_replicas, status.available_replicas
    if kind == "DaemonSet.apps":
        wanted, updated = status.desired_number_scheduled, status.updated_number_scheduled
        available = status.number_available
    strategy = spec.update_strategy
    to_update = 0 if strategy.type == "OnDelete" else wanted - strategy.rolling_update.partition
    if updated < to_update:
        return Result.PROGRESSING, f"{updated} of {to_update} pods are updated"
    if kind == "Deployment.apps" and status.replicas > updated:
        return Result.PROGRESSING, f"{status.replicas - updated} old pods remain"
    if available < wanted:
        return Result.PROGRESSING, f"{available} of {wanted} pods are available"
    return _READY
