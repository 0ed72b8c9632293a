"""How storing and finding objects can fail."""


class InventoryError(Exception):
    """The database failed. Nothing was changed."""


class BadReport(Exception):
    """A member sent something that the protocol or the limits do not allow."""
