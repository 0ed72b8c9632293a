"""What `--unhealthy` means for each kind, as far as one object can tell."""

from collections.abc import Iterable

from muster_proto import objects_pb2 as objects
from muster_proto.kinds import Reported

_WANTED = ("Ready", "Available", "Healthy", "Established")
_UNWANTED = (
    "Failed",
    "Degraded",
    "Stalled",
    "ReplicaFailure",
    "DiskPressure",
    "MemoryPressure",
    "PIDPressure",
    "NetworkUnavailable",
)


def is_unhealthy(obj: Reported) -> bool:
    """A Service never is by itself: that depends on its EndpointSlices."""
    match obj:
        case objects.Pod(status=status):
            running = status.phase == "Running" and _is_ready(status.conditions)
            return not (running or status.phase == "Succeeded")
        case objects.EndpointSlice():
            return not any(map(is_ready_endpoint, obj.endpoints))
        case objects.Endpoints():
            return not any(subset.addresses for subset in obj.subsets)
        case objects.Node(status=status):
            return not _is_ready(status.conditions) or _complains(status.conditions)
        case objects.Deployment(status=status):
            stuck = any(c.type == "Progressing" and c.status == "False" for c in status.conditions)
            return stuck or status.ready_replicas < obj.spec.replicas
        case objects.StatefulSet():
            return obj.status.ready_replicas < obj.spec.replicas
        case objects.DaemonSet():
            return obj.status.number_ready < obj.status.desired_number_scheduled
        case objects.Namespace():
            return obj.status.phase == "Terminating"
        case objects.ServiceExport(status=status):
            conflicts = any(c.type == "Conflict" and c.status == "True" for c in status.conditions)
            return conflicts or not _is_ready(status.conditions)
        case objects.Other():
            return _complains(obj.status.conditions)
    return False


def is_ready_endpoint(endpoint: objects.Endpoint) -> bool:
    return endpoint.conditions.ready or not endpoint.conditions.HasField("ready")


def _is_ready(conditions: Iterable[objects.Condition]) -> bool:
    return any(c.type == "Ready" and c.status == "True" for c in conditions)


def _complains(conditions: Iterable[objects.Condition]) -> bool:
    return any(c.type in (_UNWANTED if c.status == "True" else _WANTED) for c in conditions)
