"""Who has set a field. Unlike a label, this is not carried along when an object is copied."""

from typing import Any

from msgspec import field

from muster_kube.resource import Metadata, Model


class _Write(Model, frozen=True, kw_only=True):
    manager: str = ""
    operation: str = ""
    fields_v1: dict[str, Any] = field(default_factory=dict)

    def holds(self, path: tuple[str, ...]) -> bool:
        fields = self.fields_v1
        for part in path:
            if f"f:{part}" not in fields:
                return False
            fields = fields[f"f:{part}"]
        return True


class Managed(Metadata, frozen=True, kw_only=True):
    managed_fields: tuple[_Write, ...] = ()

    def appliers(self, *path: str) -> set[str]:
        """The managers that hold the field by server-side apply."""
        return {w.manager for w in self.managed_fields if w.operation == "Apply" and w.holds(path)}
