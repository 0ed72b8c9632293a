"""Whatever a parser is given, it soon gives a right result or its own clear error.

The examples are the same on every run. `FUZZ=100 pytest tests/unit/test_fuzz.py` tries a hundred
times as many, and new ones.
"""

import base64
import json
import os
import re
import zlib
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import msgspec
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity as their_quantity

from muster_hub.bundles.api import Content
from muster_hub.bundles.manifests import RenderError
from muster_hub.bundles.rendering import Revision, render
from muster_hub.config import settings as config
from muster_hub.config.document import InvalidConfig
from muster_hub.identity.authority import Authority
from muster_kube.models import ConfigMap
from muster_kube.syntax.quantities import amount_of, parse_quantity, quantity_of
from muster_kube.syntax.selectors import (
    Operator,
    Requirement,
    SelectorError,
    parse_fields,
    parse_labels,
)
from muster_kube.watch import json_source, protobuf_source
from muster_kube.watch.sources import WatchError
from muster_kube.wire import UNREADABLE, at_any_depth
from muster_member.others import ExportSource, OtherSource
from muster_proto import envelope_pb2
from muster_proto.certificates import Claim, Role, load_key, new_key
from muster_proto.channel import Pass
from muster_proto.invitation import InvalidInvitation, Invitation
from muster_proto.kinds import PODS, kind_of, split_key
from muster_proto.objects_pb2 import Pod

FACTOR = int(os.environ.get("FUZZ", "0"))
fuzz = settings(
    derandomize=not FACTOR,
    max_examples=100 * (FACTOR or 1),
    database=None,
    deadline=timedelta(seconds=5),
    suppress_health_check=[HealthCheck.too_slow],
)


@st.composite
def damaged(draw, whole):
    """With a few runs of bytes replaced, added or taken out."""
    data, random = bytearray(whole), draw(st.randoms(use_true_random=True))
    for new in draw(st.lists(st.binary(max_size=2), min_size=1, max_size=3)):
        start = random.randint(0, len(data))
        data[start : start + random.choice([len(new), len(new), 0, 1, 9])] = new
    return bytes(data)


def documents(words):
    texts = st.sampled_from(words) | st.text(max_size=4)
    return st.recursive(
        st.none() | st.booleans() | st.integers() | texts,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
        max_leaves=5,
    )


@st.composite
def altered(draw, whole, values):
    """A JSON document with one value replaced, at any depth."""
    if isinstance(whole, dict | list) and whole and draw(st.integers(0, 7)):
        key = draw(st.sampled_from(list(whole if isinstance(whole, dict) else range(len(whole)))))
        copy = whole.copy()
        copy[key] = draw(altered(whole[key], values))
        return copy
    return draw(values)


# Watch frames. The reflector lists again after an UNREADABLE one. Another error ends the process.

META = {"name": "a", "namespace": "shop", "uid": "1", "labels": {"app": "web"}}
TIMES = ["2026-01-02T03:04:05Z", "0001-01-01T00:00:00", "9999-12-31T23:59:59-23:00"]
OBJECT = {
    "metadata": META
    | {"resourceVersion": "7", "creationTimestamp": TIMES[0], "ownerReferences": [{"uid": "2"}]},
    "spec": {"exportedLabels": {"a": "b"}},
    "status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": TIMES[0]}]},
}
GONE = {"code": 410, "message": "too old"}
JSON_SOURCES = [json_source(ConfigMap), OtherSource(kind_of("jobs.batch")), ExportSource()]


def wrapped(raw):
    return b"k8s\0" + envelope_pb2.Envelope(raw=raw).SerializeToString()


def framed(type_, raw):
    event = envelope_pb2.WatchEvent(type=type_, object={"raw": wrapped(raw)}).SerializeToString()
    return len(event).to_bytes(4) + event


def check_stream(source, stream):
    try:
        notices = list(source.notices(bytearray(stream)))
    except (*UNREADABLE, WatchError):
        return
    for notice in notices:
        assert notice.type in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK")
        assert isinstance(notice.version, str)
        if notice.type != "BOOKMARK":
            check_object(source, notice.key, notice.data)


def check_page(source, body):
    try:
        page = source.page(body)
    except UNREADABLE:
        return
    assert isinstance(page.version, str) and isinstance(page.continue_token, str)
    for key, data in page.objects:
        check_object(source, key, data)


def check_object(source, key, data):
    name = source.decode(data).metadata.name
    assert name and split_key(key)[1] == name


POD = (
    Pod(metadata=META).SerializeToString()
    + envelope_pb2.Versioned(metadata={"resource_version": "7"}).SerializeToString()
)
STATUS = envelope_pb2.Status(**GONE).SerializeToString()
PAGE = envelope_pb2.List(
    metadata={"resource_version": "7", "continue_token": "more"}, items=[POD]
).SerializeToString()


@fuzz
@given(
    damaged(framed("ADDED", POD) * 2)
    | damaged(POD).map(lambda raw: framed("MODIFIED", raw))
    | damaged(STATUS).map(lambda raw: framed("ERROR", raw)),
    damaged(wrapped(PAGE)),
)
def test_damaged_protobuf_gives_named_objects_or_is_unreadable(stream, page):
    check_stream(protobuf_source(PODS), stream)
    check_page(protobuf_source(PODS), page)


def bodies(whole):
    encode = msgspec.json.encode
    return damaged(encode(whole)) | altered(whole, documents([*TIMES, "a/b"])).map(encode)


@fuzz
@given(
    bodies({"type": "ADDED", "object": OBJECT}) | bodies({"type": "ERROR", "object": GONE}),
    bodies({"metadata": {"resourceVersion": "7"}, "items": [OBJECT]}),
)
def test_damaged_json_gives_named_objects_or_is_unreadable(event, page):
    for source in JSON_SOURCES:
        check_stream(source, event + b"\n")
        check_page(source, page)


@pytest.mark.parametrize("source", JSON_SOURCES)
@pytest.mark.parametrize(
    "status",
    [b"[" * 9000 + b"]" * 9000, b'{"conditions":[{"type":"\xff","status":""}]}'],
    ids=["deep", "not UTF-8"],
)
def test_an_object_that_is_nested_deeply_or_not_utf_8_is_read_or_unreadable(source, status):
    found = b'{"metadata":{"name":"a"},"status":%s}' % status
    check_stream(source, b'{"type":"ADDED","object":%s}\n' % found)
    check_page(source, b'{"metadata":{"resourceVersion":"7"},"items":[%s]}' % found)


def test_only_the_depths_of_an_object_are_left_unread():
    deep = '[{"]\\"":' * 4000 + "1" + "}]" * 4000
    found = at_any_depth(msgspec.json.decode, f'["[[", {deep}, {deep}, {{"after": 1}}]'.encode())
    assert (found[0], found[3]) == ("[[", {"after": 1})
    assert found[1] == found[2] and list(found[1][0]) == [']"']


# Invitations.


def invitation():
    now, key = datetime.now(UTC), new_key()
    authority, claim = Authority.new(now), Claim(Role.INVITATION, "edge")
    issued = authority.issue(claim, load_key(key).public_key(), now=now, lifetime=timedelta(1))
    return Invitation.of(
        Pass(addresses=("hub.test:7443",), authorities=authority.root, certificate=issued, key=key)
    )


SENT = invitation()
FIELDS = json.loads(zlib.decompress(base64.urlsafe_b64decode(SENT.encode()[8:] + "==")))


@fuzz
@given(damaged(SENT.encode().encode()))
def test_an_invitation_that_is_damaged_on_its_way_is_refused_or_unchanged(saved):
    try:
        assert Invitation.decode(saved) == SENT
    except InvalidInvitation as error:
        assert str(error).isprintable() and len(str(error)) < 100


@st.composite
def with_damaged_pem(draw):
    field = draw(st.sampled_from(["authorities", "certificate", "key"]))
    first, *middle, last = FIELDS[field].splitlines()
    der = draw(damaged(base64.b64decode("".join(middle))))
    return FIELDS | {field: f"{first}\n{base64.encodebytes(der).decode()}{last}\n"}


@fuzz
@given(with_damaged_pem() | altered(FIELDS, documents(["hub:0", "[::1]:1", FIELDS["key"]])))
@pytest.mark.filterwarnings("ignore::cryptography.utils.CryptographyDeprecationWarning")
def test_an_invitation_that_was_made_wrongly_is_refused_or_usable(fields):
    packed = base64.urlsafe_b64encode(zlib.compress(json.dumps(fields).encode()))
    try:
        read = Invitation.decode(b"muster1." + packed)
    except InvalidInvitation as error:
        assert str(error).isprintable() and len(str(error)) < 100
    else:
        assert read.id == SENT.id and read.credentials.addresses
        assert Invitation.decode(read.encode().encode()) == read


# Selectors. test_selectors.py has field values, and text made of the grammar's own characters.

WORDS = st.sampled_from(["a", "in", "notin", "0", "A_b.c-9", "x" * 63])


@st.composite
def requirements(draw):
    """One, and its tokens."""
    key, value = draw(st.sampled_from(["", "example.com/"])) + draw(WORDS), draw(WORDS)
    values = draw(st.lists(WORDS, min_size=1, max_size=3))
    listed, unique = ["(", *" , ".join(values).split(), ")"], tuple(sorted(set(values)))
    forms = [
        (Requirement(key, Operator.EXISTS), [key]),
        (Requirement(key, Operator.DOES_NOT_EXIST), ["!", key]),
        (Requirement(key, Operator.IN, (value,)), [key, "==", value]),
        (Requirement(key, Operator.IN, ("",)), [key, "="]),
        (Requirement(key, Operator.NOT_IN, (value,)), [key, "!=", value]),
        (Requirement(key, Operator.IN, unique), [key, " in", *listed]),
        (Requirement(key, Operator.NOT_IN, unique), [key, " notin", *listed]),
        (Requirement(key, Operator.LESS_THAN, ("7",)), [key, "<", "7"]),
    ]
    return draw(st.sampled_from(forms))


@fuzz
@given(st.lists(requirements(), max_size=4), st.text(" \t\r\n", max_size=2))
def test_a_label_selector_reads_as_it_was_meant_however_it_is_spaced(meant, space):
    text = ",".join(space + space.join(tokens) + space for _, tokens in meant)
    assert parse_labels(text) == tuple(requirement for requirement, _ in meant)


@fuzz
@given(st.text(max_size=4), st.sampled_from(["", "a=", "a>", "a in ("]), st.text(max_size=2))
def test_a_long_selector_of_any_characters_is_soon_parsed_or_refused(run, head, tail):
    text = head + run * 4000 + tail
    for parse in (parse_labels, parse_fields):
        try:
            assert len(parse(text)) <= text.count(",") + 1
        except SelectorError as error:
            assert str(error).isprintable()


# The agent config. test_config.py has typos in its text.

CONFIG = yaml.safe_load(config.TEMPLATE) | {
    "kinds": ["pods"],
    "extraKinds": ["jobs.batch"],
    "selectors": {"pods": {"labels": "a=b", "fields": "metadata.name=a"}},
    "ignoredNamespaces": ["a"],
}
CONFIG_WORDS = [*CONFIG, "pods", "secrets", "labels", "fields", "1s", "null", "", "<<", "a\nb"]
YAML_TOKENS = [*"[]{},:-?| \n", "&a ", "*a", "!!null ", "!!set ", "!!str ", "~", "null", "pods"]


@fuzz
@given(
    altered(CONFIG, documents(CONFIG_WORDS)).map(yaml.safe_dump)
    | st.tuples(st.sampled_from(list(CONFIG)), st.lists(st.sampled_from(YAML_TOKENS))).map(
        lambda drawn: f"{drawn[0]}: {''.join(drawn[1])}"
    )
)
def test_a_config_of_any_shape_is_refused_in_one_line_or_can_be_read_back(text):
    try:
        read = config.render(text)
    except InvalidConfig as error:
        assert str(error).isprintable()
    else:
        assert config.render(read.text) == read


# Quantities.


@fuzz
@given(
    st.from_regex(r"[-+]?[0-9]{0,5}\.?[0-9]{0,3}([numkKMGTPE]i?|[eE][-+]?[0-9]+)?", fullmatch=True)
    | st.text("019.-+eEKkim _\n٣", max_size=8)
)
def test_a_quantity_is_refused_or_is_what_the_kubernetes_package_reads(text):
    try:
        ours = parse_quantity(text)
    except ValueError as error:
        assert "is not a quantity" in str(error)
    else:  # That package works out its factors below 1 as floats.
        assert abs(ours - Fraction(Decimal(their_quantity(text)))) <= abs(ours) / 10**15


@fuzz
@given(
    st.sampled_from(["cpu", "memory", "pods"]),
    st.integers(-(2**63), 2**63),
    st.sampled_from([1, 1000, 2**10, 2**30]),
)
def test_an_amount_survives_being_written_as_a_quantity(resource, number, unit):
    assert amount_of(resource, quantity_of(resource, number * unit)) == number * unit


# Substitution and overrides.

MANIFEST = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "a", "namespace": "shop", "labels": {"a": "b"}},
    "data": {"list": ["${member.name}"]},
}
PIECES = [
    *("${member.name}", "${member.labels.a}", "${member.labels.b}", "${member.", "name}"),
    *'${}\\"\né',
]


def rendered(labels, **content):
    revision = Revision(msgspec.convert(content, Content))
    return [json.loads(m) for m in render(revision, revision.variant("edge", labels)).values()]


@fuzz
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["", r"\1", *PIECES]))
def test_each_variable_is_replaced_once_and_all_else_is_kept(text, label):
    manifests = [MANIFEST | {"data": {text: text}}]
    if "${member.labels.b}" in text:
        with pytest.raises(RenderError, match="has no label b"):
            rendered({"a": label}, manifests=manifests)
    else:
        parts = (part.replace("${member.name}", "edge") for part in text.split(PIECES[1]))
        assert rendered({"a": label}, manifests=manifests)[0]["data"] == {text: label.join(parts)}


VALUES = documents([*PIECES[:3], *MANIFEST, "name", "Secret", "v1"])
POINTERS = st.sampled_from(
    ["", "x", "/", "/kind", "/metadata", "/metadata/name", "/data/list/0", "/data/list/-", "/~2"]
)
OPERATIONS = st.fixed_dictionaries(
    {
        "op": st.sampled_from(["add", "remove", "replace", "move", "copy", "test"]),
        "path": POINTERS,
        "from": POINTERS,
        "value": VALUES,
    }
)


@fuzz
@given(
    st.just(MANIFEST) | altered(MANIFEST, VALUES).filter(lambda each: isinstance(each, dict)),
    st.dictionaries(st.sampled_from(list(MANIFEST)), VALUES, max_size=1),
    st.lists(OPERATIONS, max_size=3),
)
def test_any_override_of_any_manifest_is_refused_or_gives_a_named_object(manifest, patch, steps):
    override = {"target": {"kind": "ConfigMap"}, "patch": patch, "jsonPatch": steps}
    try:
        [found] = rendered({"a": "Secret"}, manifests=[manifest], overrides=[override])
    except RenderError:
        return
    assert re.fullmatch(r"(.+/)?[a-z][a-z0-9]*", found["apiVersion"])
    assert found["kind"] not in ("", "Secret") or found["apiVersion"] != "v1"
    assert found["metadata"]["name"] not in ("", ".", "..")


@pytest.mark.parametrize(
    "steps",
    [
        [{"op": "copy", "from": "/data", "path": f"/data/{n}"} for n in range(40)],
        [{"op": "copy", "from": "/data", "path": "/data/list"}] * 2000,
    ],
    ids=["doubling", "deepening"],
)
@pytest.mark.timeout(10)
def test_a_patch_that_keeps_copying_an_object_into_itself_is_soon_refused(steps):
    override = {"target": {"kind": "ConfigMap"}, "jsonPatch": steps}
    with pytest.raises(RenderError, match="ConfigMap shop/a"):
        rendered({}, manifests=[MANIFEST], overrides=[override])
