"""How storing and finding objects can fail."""


class InventoryError(Exception):
    """The database failed. Nothing was changed."""


class BadReport(Exception):
    """A member sent something that the protocol or the limits do not allow."""


class Outage(InventoryError):
    """The database is away, and may come back."""


class Fenced(InventoryError):
    """The session may no longer write for its member."""

    def __init__(self, *, by_newer: bool) -> None:
        super().__init__("the database has lost some of what this session wrote")
        self.by_newer = by_newer
