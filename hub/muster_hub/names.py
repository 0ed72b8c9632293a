"""The names of what Muster keeps on the hub cluster."""

from muster_kube.syntax.names import is_dns_label

GROUP = "muster.dev"
NAMESPACE = "muster-system"
SERVICE_ACCOUNT = "muster-hub"
SERVICE = "muster-hub"
LEASE = "muster-hub"
CA_SECRET = "muster-ca"
SETTINGS_CONFIG_MAP = "hub-settings"
INFO_CONFIG_MAP = "hub-info"
DEFAULTS_CONFIG_MAP = "agent-defaults"
DEPARTURES_CONFIG_MAP = "departures"

# On a namespace: Muster made it, and so may delete it.
OUR_LABELS = {"app.kubernetes.io/part-of": "muster"}
MEMBER_LABEL = f"{GROUP}/member"
# The ID of the cluster that `muster join` is joining under this name, before it has enrolled.
CLAIM_ANNOTATION = f"{GROUP}/joining"
FINALIZER = f"{GROUP}/access"
# On a MemberCluster: the order to delete all that bundles have delivered to it.
PURGE_ANNOTATION = f"{GROUP}/purge"
BUNDLE_LABEL = f"{GROUP}/bundle"
BUNDLE_FINALIZER = f"{GROUP}/delivery"
# On a Bundle that is being deleted: the order to delete its objects, whatever the hub remembers.
PRUNE_ANNOTATION = f"{GROUP}/prune"
APPROVAL_PREFIX = f"approve.{GROUP}/"
INVITATION_SIGNER = f"{GROUP}/invitation"
QUERY_SIGNER = f"{GROUP}/query"

MEMBER_NAMESPACE_PREFIX = "muster-member-"
_NAME_LENGTH = 63 - len(MEMBER_NAMESPACE_PREFIX)


def member_namespace(member: str) -> str:
    return MEMBER_NAMESPACE_PREFIX + member


def check_member_name(name: str) -> str:
    if len(name) > _NAME_LENGTH or not is_dns_label(name):
        raise ValueError(
            f"{name!r} is not a member name. Use at most {_NAME_LENGTH} lower-case letters, "
            "digits and hyphens, with a letter or digit at each end"
        )
    return name


def taken(member: str, cluster_id: str) -> str:
    return (
        f"{member} is the name of another cluster (ID {cluster_id}). "
        "Choose another name, or take this one over with --replace"
    )
