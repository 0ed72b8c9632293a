"""What the hub asks its cluster's RBAC. These resources are virtual: no API server serves them."""

from muster_hub.names import GROUP, member_namespace
from muster_kube.auth.reviews import Action, User

QUERY_CERTIFICATE = Action(verb="create", group=GROUP, resource="querycertificates")


def member_user(member: str) -> User:
    return User(name=f"muster:member:{member}")


def connect(member: str) -> Action:
    return Action(
        verb="connect", group=GROUP, resource="streams", namespace=member_namespace(member)
    )


def invite(member: str, *, replace: bool) -> Action:
    verb = "replace" if replace else "create"
    return Action(verb=verb, group=GROUP, resource="invitations", name=member)


def read_inventory(kind: str, *, watch: bool, member: str = "") -> Action:
    """Without `member`, that of the whole fleet. `resourceNames` can confine a role to kinds."""
    return Action(
        verb="watch" if watch else "list",
        group=GROUP,
        resource="inventories",
        name=kind,
        namespace=member_namespace(member) if member else "",
    )


def denial(user: User, action: Action) -> str:
    place = f"in {action.namespace}" if action.namespace else "on the hub cluster"
    role = {"invitations": "admin", "inventories": "viewer", "bundles": "viewer"}.get(
        action.resource, "user"
    )
    return (
        f"{user.name} may not {action.verb} {action.resource}.{action.group} {place}. "
        f"Ask its admin for the ClusterRole muster-{role}"
    )
