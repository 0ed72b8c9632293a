"""What the hub asks its cluster's RBAC. These resources are virtual: no API server serves them."""

from muster_hub.names import GROUP, member_namespace
from muster_kube.reviews import Action, User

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


def read_inventory(*, watch: bool) -> Action:
    return Action(verb="watch" if watch else "list", group=GROUP, resource="inventories")


def denial(user: User, action: Action) -> str:
    return (
        f"{user.name} may not {action.verb} {action.resource}.{action.group} on the hub cluster. "
        "Ask its admin for the ClusterRole muster-viewer, or muster-admin"
    )
