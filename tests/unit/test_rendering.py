"""What one member's manifests look like."""

import json

import msgspec
import pytest

from muster_cli.bundles.proposal import Proposal, selector_of
from muster_hub.bundles.api import BundleSpec, Content
from muster_hub.bundles.manifests import RenderError, checked
from muster_hub.bundles.rendering import Revision, render
from muster_proto.limits import PARCEL_BYTES, PARCEL_OBJECTS
from tests.harness.bundles import config_map

LABELS = {"region": "eu", "count": "3", "example.com/on": "true", "kind": "Secret"}
PLAIN = config_map("a", "shop", keep="1", drop="2")


def revision(*manifests, **rest):
    return Revision(msgspec.convert({"manifests": manifests, **rest}, Content))


def rendered(revision, member="edge", labels=LABELS):
    return [json.loads(m) for m in render(revision, revision.variant(member, labels)).values()]


def override(**rest):
    return {"target": {"kind": "ConfigMap"}, **rest}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${member.name}.${member.labels.region}", "edge.eu"),
        ("${member.labels.count}", "3"),
        ("${member.labels.example.com/on}", "true"),
        *((same, same) for same in ("${HOME}", "${member.x}", "{{ .name }}", "$member.name")),
    ],
)
def test_only_a_members_name_and_labels_are_substituted_and_they_stay_text(text, expected):
    [found] = rendered(revision(PLAIN | {"data": {text: [text, 3]}}))
    assert found["data"] == {text: [expected, 3]}


def test_a_missing_label_is_an_error_but_an_empty_one_is_not():
    needy = revision(config_map("a", "shop", zone="${member.labels.zone}"))
    with pytest.raises(RenderError, match="ConfigMap shop/a: the member has no label zone"):
        rendered(needy)
    assert rendered(needy, labels={"zone": ""})[0]["data"] == {"zone": ""}


def test_overrides_patch_their_targets_in_order_for_the_members_that_they_pick():
    overrides = [
        override(patch={"data": {"drop": None, "by": "first"}}),
        override(
            memberSelector={"matchLabels": {"region": "eu"}},
            target={"kind": "ConfigMap", "name": "a", "namespace": "shop"},
            jsonPatch=[{"op": "replace", "path": "/data/by", "value": "${member.name}"}],
        ),
    ]
    both = revision(PLAIN, config_map("b", "shop"), overrides=overrides)
    assert [m["data"] for m in rendered(both)] == [{"keep": "1", "by": "edge"}, {"by": "first"}]
    assert rendered(both, labels={})[0]["data"] == {"keep": "1", "by": "first"}


def test_an_override_leaves_nothing_behind_for_the_next_member():
    operations = [
        {"op": "add", "path": "/list", "value": []},
        {"op": "add", "path": "/list/-", "value": "${member.name}"},
    ]
    shared = revision(PLAIN, overrides=[override(jsonPatch=operations)])
    assert [rendered(shared, member)[0]["list"] for member in "xy"] == [["x"], ["y"]]


@pytest.mark.parametrize(
    "operation",
    [
        {},
        {"op": "remove", "path": "/nothing"},
        {"op": "remove", "path": ""},
        {"op": "add", "path": 1, "value": 1},
        {"op": "move", "path": "/a", "from": 1},
        {"op": "copy", "path": "/a", "from": "/kind/9"},
        {"op": "replace", "path": "", "value": []},
        {"op": "remove", "path": "/metadata"},
    ],
)
def test_an_override_that_makes_no_sense_is_that_members_error(operation):
    with pytest.raises(RenderError):
        rendered(revision(PLAIN, overrides=[override(jsonPatch=[operation])]))


@pytest.mark.parametrize(
    "content",
    [
        revision(PLAIN | {"kind": "Secret"}),
        revision(PLAIN | {"kind": "Secret", "apiVersion": "/v1"}),
        revision(PLAIN | {"kind": "${member.labels.kind}"}),
        revision(PLAIN, overrides=[override(patch={"kind": "Secret"})]),
    ],
)
def test_a_secret_is_refused_by_any_route(content):
    with pytest.raises(RenderError, match="Secret"):
        rendered(content)


def test_too_much_is_refused_and_so_is_an_object_given_twice():
    large = [config_map("a", "shop", text="x" * PARCEL_BYTES)]
    many = [config_map(f"a{n}", "shop") for n in range(PARCEL_OBJECTS + 1)]
    for manifests, why in ((large, "Split"), (many, "Split"), ([PLAIN, PLAIN], "given twice")):
        with pytest.raises(RenderError, match=why):
            rendered(revision(*manifests))


def test_an_exported_object_loses_what_its_server_added_and_gets_the_default_namespace():
    exported = PLAIN | {"metadata": {"name": "a", "uid": "1", "resourceVersion": "2"}, "status": {}}
    assert rendered(revision(exported, namespace="shop")) == [PLAIN]


@pytest.mark.parametrize("namespace", [False, 0, {}])
def test_a_namespace_that_is_not_text_is_refused(namespace):
    with pytest.raises(RenderError, match="its namespace"):
        checked([config_map("settings", namespace)])


def test_naming_a_member_keeps_the_selector_that_a_bundle_has():
    current = BundleSpec(member_selector=selector_of("region=eu"))
    proposal = Proposal(documents=None, member_selector=None, members=("extra",), changes={})
    spec = proposal.spec("web", current)
    assert spec.selects("edge", {"region": "eu"}) and spec.selects("extra", {})
    assert not spec.selects("edge", {"region": "us"})


def test_an_override_cannot_lift_the_depths_of_a_manifest_past_the_limit():
    deep = PLAIN | {"spec": json.loads('{"a":' * 150 + "1" + "}" * 150)}
    lift = override(jsonPatch=[{"op": "move", "from": "/spec" + "/a" * 140, "path": "/spec"}])
    with pytest.raises(RenderError, match="nested too deeply"):
        rendered(revision(deep, overrides=[lift]))
