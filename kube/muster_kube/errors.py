"""What can go wrong with an API server, sorted by what the caller does next."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus


class KubeError(Exception):
    """Its text is one line that can be shown to a person."""

    transient = False
    """Whether the same request may succeed later, with nobody's help."""


class ConfigError(KubeError):
    """The kubeconfig, or a credential that it names, cannot be used."""


class Unreachable(KubeError):
    """No whole, readable answer arrived."""

    transient = True


class Untrusted(Unreachable):
    """The server's certificate is not one that the kubeconfig vouches for."""


class ApiError(KubeError):
    """The API server answered with a failure."""

    def __init__(self, code: int, message: str, *, retry_after: float = 0) -> None:
        super().__init__(" ".join(message.split()))
        self.code = code
        self.retry_after = retry_after
        self.transient = code in (HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS) or code >= 500


def has_code(error: BaseException, *codes: int) -> bool:
    return isinstance(error, ApiError) and error.code in codes


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise


def first_of(error: BaseException) -> BaseException:
    """The failure that ended a TaskGroup, however deeply groups are nested."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
