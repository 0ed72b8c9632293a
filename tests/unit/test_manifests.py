"""The shipped RBAC has no wildcard, and docs/security.md explains exactly those rules."""

import json
import re

import pytest
import yaml

from muster_cli.install.hub import HUB
from muster_cli.install.member import AGENT
from muster_proto.kinds import OTHER_CORE_KINDS
from muster_proto.version import VERSION
from tests.harness.tools import DEPLOY, ROOT

ROLES = {
    f"{each['kind']} `{each['metadata']['name']}`": each["rules"]
    for each in (
        *HUB.manifests(),
        *AGENT.manifests(),
        *AGENT.manifests("read"),
        *AGENT.manifests("namespace"),
        *AGENT.manifests("services"),
    )
    if each["kind"] in ("Role", "ClusterRole")
}
COLUMNS = ("apiGroups", "resources", "resourceNames", "verbs")


@pytest.mark.parametrize("role", ROLES)
def test_a_role_has_no_wildcard_and_no_way_to_more_rights(role):
    assert "*" not in str(ROLES[role])
    verbs = {verb for rule in ROLES[role] for verb in rule["verbs"]}
    assert not verbs & {"bind", "escalate", "impersonate"}


@pytest.mark.parametrize("role", ROLES)
def test_the_docs_give_a_reason_for_each_rule_and_for_no_other(role):
    after = (ROOT / "docs/security.md").read_text().partition(f"### {role}\n")[2]
    rows = re.findall(r"^\|(.*)\|$", after.partition("\n#")[0], re.MULTILINE)[2:]
    documented = [[cell.strip() for cell in row.split("|")] for row in rows]
    shipped = [
        [", ".join(word or "core" for word in rule.get(column, ())) for column in COLUMNS]
        for rule in ROLES[role]
    ]
    assert sorted(cells[:-1] for cells in documented) == sorted(shipped)
    assert all(cells[-1] for cells in documented)


@pytest.mark.parametrize("chart", ["hub", "member"])
def test_a_chart_has_the_version_of_the_release_and_documented_values(chart):
    about = yaml.safe_load((DEPLOY / chart / "Chart.yaml").read_text())
    assert (about["version"], about["appVersion"]) == (VERSION, VERSION)
    manual = (ROOT / "docs/install.md").read_text()
    for key, value in yaml.safe_load((DEPLOY / chart / "values.yaml").read_text()).items():
        inner = [f"{key}.{part}" for part in value] if isinstance(value, dict) else []
        for name in inner or [key]:
            assert f"| `{name}` |" in manual


def test_the_chart_allows_the_same_core_kinds_as_the_command():
    schema = json.loads((DEPLOY / "member/values.schema.json").read_text())
    _, core = schema["properties"]["allowRead"]["items"]["anyOf"]
    assert tuple(core["enum"]) == OTHER_CORE_KINDS
