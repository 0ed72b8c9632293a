"""How storing and finding objects can fail."""

from functools import partial
from typing import Any

import tenacity

from muster_kube.retry import backoff
from muster_proto.limits import BYTES_PER_KIND, OBJECTS_PER_KIND


class InventoryError(Exception):
    """The database failed. Nothing was changed."""


class BadReport(Exception):
    """A member sent something that the protocol or the limits do not allow."""


class Outage(InventoryError):
    """The database is away, and may come back."""


THROUGH_OUTAGES: dict[str, Any] = {
    "retry": tenacity.retry_if_exception_type(Outage),
    "wait": partial(backoff, cap=1),
    "reraise": True,
}
"""Options for tenacity."""


class Fenced(InventoryError):
    """The session may no longer write for its member."""

    def __init__(self, *, by_newer: bool) -> None:
        super().__init__("the database has lost some of what this session wrote")
        self.by_newer = by_newer


def check_size(kind: str, count: int, size: int) -> None:
    if count > OBJECTS_PER_KIND or size > BYTES_PER_KIND:
        raise BadReport(
            f"the {kind} are over the limit of {OBJECTS_PER_KIND} objects and "
            f"{BYTES_PER_KIND} bytes. Narrow them in the agent config"
        )
