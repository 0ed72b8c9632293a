"""The types of muster.dev/v1alpha1. Their schema is in deploy/hub/manifests/."""

from enum import StrEnum

from msgspec import field

from muster_hub.names import GROUP
from muster_kube.conditions import Condition
from muster_kube.resource import Model, Object, Resource


class ConditionType(StrEnum):
    ACCESS_GRANTED = "AccessGranted"
    INITIAL_SYNC_COMPLETE = "InitialSyncComplete"
    READY_TO_JOIN = "ReadyToJoin"
    JOINED = "Joined"
    HEALTHY = "Healthy"
    CONFIG_APPLIED = "ConfigApplied"


JOIN_PATH = (
    ConditionType.ACCESS_GRANTED,
    ConditionType.INITIAL_SYNC_COMPLETE,
    ConditionType.READY_TO_JOIN,
    ConditionType.JOINED,
)
"""In the order in which they turn True."""


class KindState(StrEnum):
    SYNCING = "Syncing"
    CURRENT = "Current"
    FAILING = "Failing"
    NOT_SERVED = "NotServed"
    STALE = "Stale"


class InvitationSpec(Model, frozen=True, kw_only=True):
    secret_name: str
    ttl: str = "1h"


class MemberSpec(Model, frozen=True, kw_only=True):
    config_map_name: str = ""
    suspended: bool = False
    invitation: InvitationSpec | None = None
    deletion_policy: str = "Revoke"


class KindStatus(Model, frozen=True, kw_only=True):
    name: str
    state: KindState
    message: str = ""


class ConfigStatus(Model, frozen=True, kw_only=True):
    last_valid: str = ""
    """As YAML. It is what the agent gets while its ConfigMap is missing or invalid."""
    revision: str = ""
    applied_revision: str = ""


class Resources(Model, frozen=True, kw_only=True):
    """Quantities by resource name, summed over the nodes."""

    capacity: dict[str, str] = field(default_factory=dict)
    allocatable: dict[str, str] = field(default_factory=dict)
    requested: dict[str, str] = field(default_factory=dict)
    partial: bool = False
    """Whether the agent config hides nodes or pods that would count."""


class Figures(Model, frozen=True, kw_only=True):
    """What may change all the time, and so is written only now and then."""

    objects: dict[str, int] = field(default_factory=dict)
    """By kind. A kind of which the hub has no complete list is absent."""
    pod_cidrs: tuple[str, ...] = field(default=(), name="podCIDRs")
    service_cidrs: tuple[str, ...] = field(default=(), name="serviceCIDRs")
    clock_skew_seconds: int = 0
    resources: Resources | None = None


class MemberStatus(Model, frozen=True, kw_only=True):
    conditions: tuple[Condition, ...] = ()
    cluster_id: str = field(default="", name="clusterID")
    kubernetes_version: str = ""
    agent_version: str = ""
    kinds: tuple[KindStatus, ...] = ()
    config: ConfigStatus = ConfigStatus()
    figures: Figures = field(default_factory=Figures)


class MemberCluster(Object, frozen=True, kw_only=True):
    resource = Resource(f"{GROUP}/v1alpha1", "MemberCluster", "memberclusters")
    spec: MemberSpec = MemberSpec()
    status: MemberStatus = field(default_factory=MemberStatus)
