"""What the hub publishes for its clients, and the settings that it is installed with."""

from dataclasses import dataclass
from typing import Self

from muster_hub.names import INFO_CONFIG_MAP, NAMESPACE, SETTINGS_CONFIG_MAP
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata


@dataclass(frozen=True)
class Settings:
    addresses: tuple[str, ...] = ()
    existing_ca: bool = False

    @classmethod
    def read(cls, source: ConfigMap | None) -> Self:
        data = source.data if source else {}
        return cls(tuple(data.get("addresses", "").split()), data.get("existingCA") == "true")

    def config_map(self) -> ConfigMap:
        return ConfigMap(
            metadata=Metadata(name=SETTINGS_CONFIG_MAP, namespace=NAMESPACE),
            data={
                "addresses": " ".join(self.addresses),
                "existingCA": str(self.existing_ca).lower(),
            },
        )


@dataclass(frozen=True)
class Info:
    addresses: tuple[str, ...]
    authorities: bytes
    version: str

    @classmethod
    def read(cls, source: ConfigMap) -> Self:
        return cls(
            tuple(source.data.get("addresses", "").split()),
            source.data.get("ca.crt", "").encode(),
            source.data.get("version", ""),
        )

    def config_map(self) -> ConfigMap:
        return ConfigMap(
            metadata=Metadata(name=INFO_CONFIG_MAP, namespace=NAMESPACE),
            data={
                "addresses": " ".join(self.addresses),
                "ca.crt": self.authorities.decode(),
                "version": self.version,
            },
        )
