"""Errors that end a command with one line instead of a traceback."""

from http import HTTPStatus

from muster_kube.errors import ApiError, KubeError, Unreachable, Untrusted

_NEXT_STEPS = {
    HTTPStatus.UNAUTHORIZED.value: "Log in to the cluster again",
    HTTPStatus.FORBIDDEN.value: "Ask the cluster's admin for that right, or pass another --context",
    HTTPStatus.UNPROCESSABLE_ENTITY.value: "Correct that value",
}


class Failure(Exception):
    """The command could not do its job: exit 1. The text gives the cause, then the next step."""


class Usage(Failure):
    """The command line is wrong: exit 2."""


def explained(error: BaseException) -> BaseException:
    if isinstance(error, Untrusted):
        return Failure(f"{error}. Check the kubeconfig's CA and tls-server-name")
    if isinstance(error, Unreachable):
        return Failure(f"{error}. Check that the cluster is up, and the context is the right one")
    if isinstance(error, ApiError):
        return Failure(f"{error}. {_NEXT_STEPS.get(error.code, 'Try again')}")
    return Failure(str(error)) if isinstance(error, KubeError) else error
