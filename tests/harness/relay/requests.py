"""What an API relay records of a request, and the predicates that pick requests out."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    accept: str
    authorization: str | None = field(repr=False)
    time: float
    """By `time.monotonic`, when it arrived."""

    @property
    def resource(self):
        """The plural, such as `pods`. Empty for discovery and paths like `/version`."""
        return next(iter(self._after_scope()), "")

    @property
    def is_collection(self):
        return len(self._after_scope()) == 1

    def _after_scope(self):
        root, *rest = self.path.strip("/").split("/")
        parts = {"api": rest[1:], "apis": rest[2:]}.get(root, [])
        return parts[2:] if len(parts) > 2 and parts[0] == "namespaces" else parts


def resource(*plurals):
    return lambda request: request.resource in plurals


def is_watch(request):
    return request.query.get("watch", "").lower() in ("1", "true")


def is_list(request):
    """Any page of a list."""
    return request.method == "GET" and request.is_collection and not is_watch(request)


def is_later_page(request):
    return is_list(request) and bool(request.query.get("continue"))
