"""Finds a member's agent config, and keeps its default ConfigMap as rendered."""

import contextlib
from dataclasses import dataclass

from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.config.document import InvalidConfig
from muster_hub.config.settings import Config, render, revision
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata

DEFAULT_NAME = "agent-config"
KEY = "config.yaml"
_RENDERED = f"{names.GROUP}/rendered"


@dataclass(frozen=True)
class Choice:
    config: Config | None
    """The newest valid config, if there has ever been one."""
    reason: str = ""
    problem: str = ""
    """Why that is not the one which the member asks for."""


class ConfigMaps:
    def __init__(self, client: Client, cache: Cache[ConfigMap]) -> None:
        self._client = client
        self._cache = cache

    def choose(self, member: MemberCluster) -> Choice:
        """Never falls back to the default, which could report more than was asked."""
        custom = member.spec.config_map_name
        namespace = names.member_namespace(member.metadata.name) if custom else names.NAMESPACE
        name = custom or names.DEFAULTS_CONFIG_MAP
        where, source = f"ConfigMap {namespace}/{name}", self._cache.get(name, namespace)
        if source is None and custom:
            problem = f"{where} does not exist. Create it, or unset spec.configMapName."
            return Choice(_last_valid(member), "ConfigMissing", problem)
        if source and KEY in source.binary_data:
            problem = f"{KEY} in {where} is in binaryData. Save it as UTF-8, and put it in data."
            return Choice(_last_valid(member), "ConfigInvalid", problem)
        if source and KEY not in source.data:
            problem = f"{where} has no key {KEY} in its data. Add it."
            return Choice(_last_valid(member), "ConfigInvalid", problem)
        if source and not source.data[KEY].strip():  # As a failed export leaves it.
            problem = f"{KEY} in {where} is empty. To take every default, write: version: 1"
            return Choice(_last_valid(member), "ConfigInvalid", problem)
        try:
            return Choice(render(source.data[KEY] if source else ""))
        except InvalidConfig as error:
            return Choice(_last_valid(member), "ConfigInvalid", f"{KEY} in {where}: {error}.")

    async def keep_default(self, member: MemberCluster, config: Config | None) -> None:
        name, custom = member.metadata.name, member.spec.config_map_name
        namespace = names.member_namespace(name)
        if not custom and config:
            metadata = Metadata(
                name=DEFAULT_NAME,
                namespace=namespace,
                labels={names.MEMBER_LABEL: name},
                annotations={_RENDERED: revision(config.text)},
            )
            wanted = ConfigMap(metadata=metadata, data={KEY: config.text})
            if not self._cache.holds(wanted) and await self._still_default(name):
                await self._cache.ensure(wanted)
        elif custom not in ("", DEFAULT_NAME):
            await self.remove_default(name)

    async def remove_default(self, member: str) -> None:
        namespace = names.member_namespace(member)
        if (current := self._cache.get(DEFAULT_NAME, namespace)) and _is_as_rendered(current):
            only = current.metadata
            await self._client.delete(ConfigMap.resource, DEFAULT_NAME, namespace, only=only)

    async def _still_default(self, member: str) -> bool:
        """A user may claim the ConfigMap, then change it, and the two watches are not in step."""
        live = await self._client.get(MemberCluster, member)
        return live is not None and not live.spec.config_map_name


def _last_valid(member: MemberCluster) -> Config | None:
    if text := member.status.config.last_valid:
        with contextlib.suppress(InvalidConfig):
            return render(text)
    return None


def _is_as_rendered(config_map: ConfigMap) -> bool:
    """One that a user has claimed and edited is theirs, and is never deleted."""
    rendered = config_map.metadata.annotations.get(_RENDERED)
    return config_map.data.keys() == {KEY} and rendered == revision(config_map.data[KEY])
