"""Refuses a stored record that this version cannot read, so that it never passes for empty."""

from typing import Protocol, TypeVar

import msgspec

from muster_kube.errors import ConfigError


class _Versioned(Protocol):
    @property
    def format(self) -> int: ...


V = TypeVar("V", bound=_Versioned)


def check_format(found: str | bytes | None, known: str | bytes, *, where: str) -> None:
    """For a record whose format is in a key beside it."""
    if found != known:
        raise ConfigError(f"{where} is not in a format that this version of Muster knows")


def read_versioned(data: bytes, model: type[V], *, newest: int, where: str, if_damaged: str) -> V:
    """For JSON whose format is one of its fields."""
    try:
        record = msgspec.json.decode(data, type=model)
    except msgspec.DecodeError as error:
        raise ConfigError(f"{where} is damaged. {if_damaged}") from error
    if record.format > newest:
        raise ConfigError(f"{where} was written by a newer Muster. Run that version")
    return record
