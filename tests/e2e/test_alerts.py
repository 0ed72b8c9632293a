"""The alert rules are valid, fire when they should, and name only what the agents export."""

import re

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.tools import DEPLOY, Tool, find_promtool

RULES = DEPLOY / "prometheus/alerts.yaml"
CASES = DEPLOY / "prometheus/alerts_test.yaml"
GROUPS = {group["name"]: group["rules"] for group in yaml.safe_load(RULES.read_text())["groups"]}


async def test_promtool_accepts_the_rules_and_sees_each_one_fire(ambient_proxies, tmp_path):
    promtool = Tool(find_promtool(ambient_proxies), tmp_path)
    await promtool("check", "rules", RULES)
    await promtool("test", "rules", CASES)
    alerts = {rule["alert"] for rules in GROUPS.values() for rule in rules}
    assert set(re.findall(r'alertname="(\w+)"', CASES.read_text())) == alerts


async def test_each_series_that_a_rule_selects_is_exported(fleet):
    await fleet.start()
    member = await fleet.member().join()
    await member.until("ConfigApplied")

    for group, daemon in ("muster-hub", fleet.hub), ("muster-agent", member):
        _, text = await daemon.http("/metrics")
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        for rule in GROUPS[group]:
            selectors = re.findall(r"(muster_\w+)(?:{(.*?)})?", rule["expr"])
            assert selectors, rule
            shown = set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"])))
            for name, matchers in selectors:
                wanted = dict(re.findall(r'(\w+)="(.*?)"', matchers)).items()
                series = [sample.labels for sample in samples if sample.name == name]
                assert any(wanted <= each.items() and shown <= each.keys() for each in series), rule
