"""The agent config: what each key means, and which values are valid. No I/O."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from typing import TypeVar

import msgspec
import yaml

from muster_hub.config import document
from muster_hub.config.document import InvalidConfig, Value
from muster_kube.syntax.durations import parse_seconds
from muster_kube.syntax.names import is_dns_label
from muster_kube.syntax.selectors import parse_fields, parse_labels
from muster_proto.kinds import KINDS, SERVICE_EXPORTS, Kind, Reported, kind_of
from muster_proto.limits import MAX_OTHER_KINDS
from muster_proto.link_pb2 import AgentConfig

S = TypeVar("S", bound=msgspec.Struct)

TEMPLATE = files(__package__).joinpath("template.yaml").read_text()


class _Selector(msgspec.Struct, omit_defaults=True):
    labels: str = ""
    fields: str = ""


class _Settings(msgspec.Struct, rename="camel"):
    version: str
    heartbeat_period: str
    kinds: list[str]
    extra_kinds: list[str]
    selectors: dict[str, _Selector]
    ignored_namespaces: list[str]
    log_level: str
    compare_period: str
    relist_period: str
    export_grace_period: str


@dataclass(frozen=True)
class Config:
    """A valid config with every key set."""

    text: str
    message: AgentConfig

    @property
    def kinds(self) -> list[str]:
        return [watch.kind for watch in self.message.watches]


@lru_cache(maxsize=256)
def render(overlay: str) -> Config:
    """The template with each key that `overlay` sets replaced whole."""
    values = document.read(TEMPLATE) | _given(document.read(overlay), _Settings, "")
    settings = _typed(values | {"selectors": _selectors(values["selectors"])}, _Settings, "")
    version = int(_one_of("version", settings.version, ("1",)))
    plain = msgspec.to_builtins(settings) | {"version": version}
    text = yaml.safe_dump(plain, sort_keys=False)
    if len(text.encode()) > document.MAX_BYTES:  # Or it could not be read back from status.
        raise InvalidConfig(f"written out in full, it is over {document.MAX_BYTES} bytes")
    message = AgentConfig(
        revision=revision(text),
        heartbeat_seconds=_period("heartbeatPeriod", settings.heartbeat_period, "1s", "5m"),
        compare_seconds=_period("comparePeriod", settings.compare_period, "1s", "24h"),
        relist_seconds=_period("relistPeriod", settings.relist_period, "1s", "24h"),
        export_grace_seconds=_period(
            "exportGracePeriod", settings.export_grace_period, "1s", "24h"
        ),
        watches=_watches(settings),
        ignored_namespaces=sorted(set(map(_namespace, settings.ignored_namespaces))),
        log_level=_one_of("logLevel", settings.log_level, ("debug", "info", "warning", "error")),
    )
    return Config(text, message)


def revision(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _given(value: Value, shape: type[S], path: str) -> dict[str, Value]:
    """Keys are checked even if empty: `{labels: a=b,c=d}` has the empty key `c=d`."""
    mapping = _mapping(value, path)
    for key in mapping:
        _one_of(path or "the top level", key, shape.__struct_encode_fields__)
    return {key: item for key, item in mapping.items() if item is not None}


def _mapping(value: Value, path: str) -> dict[str, Value]:
    if not isinstance(value, dict | None):
        raise InvalidConfig(f"{path}: expected a mapping of keys to values")
    return value or {}


def _selectors(value: Value) -> dict[str, _Selector]:
    selectors = {}
    for kind, item in _mapping(value, "selectors").items():
        with _at("selectors"):
            path = f"selectors.{kind_of(kind).id}"
        if given := _given(item, _Selector, path):
            selectors[kind] = _typed(given, _Selector, path)
    return selectors


def _typed(values: object, shape: type[S], path: str) -> S:
    try:
        return msgspec.convert(values, shape)
    except msgspec.ValidationError as error:
        cause, _, within = str(error).partition(" - at `$")
        key = f"{path}{within}".strip(".`")
        for theirs, ours in (("`array`", "a list"), ("`object`", "a mapping"), ("`str`", "text")):
            cause = cause.replace(theirs, ours)
        raise InvalidConfig(f"{key}: {cause[0].lower()}{cause[1:]}") from error


def _watches(settings: _Settings) -> Iterator[AgentConfig.Watch]:
    for name, selector in settings.selectors.items():
        kind = kind_of(name)
        with _at(f"selectors.{name}.labels"):
            parse_labels(selector.labels)
        with _at(f"selectors.{name}.fields"):
            requirements = parse_fields(selector.fields)
            for requirement in requirements:
                if requirement.value != requirement.value.strip():  # No field would equal it.
                    raise ValueError(f"remove the space in {requirement.value!r}")
        for requirement in requirements:
            _one_of(f"selectors.{name}.fields", requirement.field, kind.selectable_fields)
    kinds: dict[str, Kind[Reported]] = {}
    for key, names in (("kinds", settings.kinds), ("extraKinds", settings.extra_kinds)):
        with _at(key):
            kinds |= {name: kind_of(name) for name in names}
            if SERVICE_EXPORTS.id in kinds:
                raise ValueError("serviceexports are reported after: muster join --enable-services")
            if len(kinds.keys() - KINDS.keys()) > MAX_OTHER_KINDS:
                raise ValueError(f"at most {MAX_OTHER_KINDS} kinds can be added")
    # A selector under a misspelt name would leave the real kind reported in full.
    for name in settings.selectors:
        _one_of("selectors", name, tuple(KINDS | kinds))
    for name in kinds:
        selector = settings.selectors.get(name, _Selector())
        yield AgentConfig.Watch(
            kind=name, label_selector=selector.labels, field_selector=selector.fields
        )


def _period(key: str, text: str, least: str, most: str) -> float:
    with _at(key):
        seconds = parse_seconds(text)
        if not parse_seconds(least) <= seconds <= parse_seconds(most):
            raise ValueError(f"{text} is not between {least} and {most}")
    return seconds


def _namespace(name: str) -> str:
    if not is_dns_label(name):
        raise InvalidConfig(f"ignoredNamespaces: {name!r} is not the name of a namespace")
    return name


def _one_of(key: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InvalidConfig(f"{key}: {value!r} is not one of {', '.join(choices)}")
    return value


@contextmanager
def _at(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InvalidConfig(f"{key}: {error}") from error
