"""An agent config is read as it was meant, or refused with the key and the cause."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster_hub.config.document import InvalidConfig
from muster_hub.config.settings import TEMPLATE, render
from muster_proto.kinds import KINDS
from muster_proto.link_pb2 import AgentConfig

CLEAN = """\
heartbeatPeriod: 1m30s
kinds:
  - pods
  - nodes
selectors:
  pods:
    labels: app=web
    fields: status.phase!=Failed
ignoredNamespaces: [kube-system]
"""


def test_the_template_reports_all_six_kinds_in_every_namespace():
    message = render("").message
    assert list(message.watches) == [AgentConfig.Watch(kind=kind) for kind in KINDS]
    assert list(message.ignored_namespaces) == []


def test_each_key_reaches_the_agent():
    config = render(CLEAN + "logLevel: debug\ncomparePeriod: 2s\nrelistPeriod: 3s")
    pods = {"kind": "pods", "label_selector": "app=web", "field_selector": "status.phase!=Failed"}
    assert config.message == AgentConfig(
        revision=config.message.revision,
        heartbeat_seconds=90,
        watches=[pods, {"kind": "nodes"}],
        ignored_namespaces=["kube-system"],
        log_level="debug",
        compare_seconds=2,
        relist_seconds=3,
        export_grace_seconds=30,
    )
    assert config.message.revision != render(CLEAN).message.revision


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        f"\ufeff{CLEAN}",
        f"\ufeff# Ours\r\n---\r\n{CLEAN}---\r\n",
        CLEAN.replace("\n", "  # Why\n\n"),
        f'{CLEAN}logLevel:\ncomparePeriod: ~\nrelistPeriod: ""\nversion: "1"',
        CLEAN.replace("  - nodes", "  -\n  - 'nodes'"),
        CLEAN.replace("selectors:", "selectors:\n  nodes:\n  services:\n    labels:"),
        CLEAN.replace("fields: ", "fields: |\n      "),
    ],
)
def test_yaml_as_people_save_it_reads_the_same_as_a_clean_file(saved):
    assert render(saved) == render(CLEAN)


def test_names_that_yaml_would_convert_stay_names_and_an_empty_list_stays_empty():
    config = render("kinds: []\nignoredNamespaces: [007, 1e3, no, null]")
    assert (config.kinds, config.message.ignored_namespaces) == ([], ["007", "1e3", "no", "null"])
    assert render(config.text) == config


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("ignoreNamespaces: [a]", "the top level: 'ignoreNamespaces' is not one of"),
        ("kinds: [pods]\nkinds: [nodes]", "kinds: it is given twice"),
        ("kinds: pods", "kinds: expected a list, got text"),
        ("kinds: [Pod]", "kinds: write 'Pod' as pods"),
        ("version: 2", "version: '2' is not one of 1"),
        ("heartbeatPeriod: 5", "heartbeatPeriod: '5' is not a duration"),
        ("heartbeatPeriod: 1ms", "heartbeatPeriod: 1ms is not between 1s and 5m"),
        ("logLevel: loud", "logLevel: 'loud' is not one of debug"),
        ("ignoredNamespaces: [kube-*]", "ignoredNamespaces: 'kube-*' is not the name of"),
        ("selectors: [pods]", "selectors: expected a mapping"),
        ("selectors: {pod: {labels: a}}", "selectors: write 'pod' as pods"),
        ("selectors: {pods: app=web}", "selectors.pods: expected a mapping"),
        ("selectors: {pods: {label: a}}", "selectors.pods: 'label' is not one of labels, fields"),
        ("selectors: {pods: {labels: {app: web}}}", "selectors.pods.labels: expected text"),
        ("selectors: {pods: {labels: a b}}", "selectors.pods.labels: invalid label selector"),
        ("selectors: {nodes: {fields: spec.x=y}}", "selectors.nodes.fields: 'spec.x' is not one"),
        # Each of the next three would otherwise select more than it says.
        ("selectors: {pods: {labels: a=b,c=d}}", "selectors.pods: 'c=d' is not one of"),
        ("selectors:\n pods:\n  labels: !canary", "labels: YAML reads '!canary' as a tag"),
        ("selectors: {pods: {fields: status.phase!= Failed}}", "fields: remove the space"),
        (r'selectors: {pods: {fields: "metadata.name=\ud800"}}', "cannot be printed"),
        (r'logLevel: "\UFFFFFFFF"', "it is not YAML"),
        ("logLevel: info\n\tkinds: []", "it is not YAML: line 2"),
        ("logLevel: info\n---\nkinds: []", "more than one YAML document"),
        ("- pods", "it must be a mapping"),
        ("kinds: &loop [*loop]", "nested too deeply"),
        pytest.param("#" * 40_000, "over the limit", id="too long"),
    ],
)
def test_an_invalid_config_names_the_key_and_the_cause(text, problem):
    with pytest.raises(InvalidConfig, match=re.escape(problem)):
        render(text)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    start=st.integers(0, len(CLEAN)),
    length=st.integers(0, 8),
    typo=st.text("!&*:-[]{},#|>?'\"\\ \n~é0", max_size=4),
)
def test_any_typo_is_refused_or_gives_a_config_that_can_be_read_back(start, length, typo):
    try:
        config = render(CLEAN[:start] + typo + CLEAN[start + length :])
    except InvalidConfig as error:
        assert "\n" not in str(error)
    else:
        assert render(config.text) == config


def test_the_manual_shows_the_template_and_only_valid_examples():
    manual = (Path(__file__).parents[2] / "docs/agent-config.md").read_text()
    template, *examples = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert template == TEMPLATE
    assert examples and all(render(example) != render("") for example in examples)
