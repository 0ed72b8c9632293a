"""What is on a cluster, against the manifests that installed it. The same for hub and agent."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from muster_cli.check.facts import Fact, Unknown, learn, need
from muster_cli.check.runner import Finding
from muster_cli.install.installation import Installation
from muster_kube.client import Client
from muster_kube.resource import Manifest, Resource

RBAC = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
CRDS = ("CustomResourceDefinition",)
POLICY = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")


@dataclass(frozen=True)
class Installed:
    declared: Manifest
    found: Fact[Manifest | None]

    @property
    def kind(self) -> str:
        return str(self.declared["kind"])


async def read_installed(client: Client, installation: Installation[Any]) -> list[Installed]:
    """What an installation has whatever its options."""

    async def read(declared: Manifest) -> Manifest | None:
        meta = declared["metadata"]
        path = Resource.of(declared).path(meta.get("namespace", ""), meta["name"])
        return await client.fetch(dict[str, Any], path)

    manifests = installation.render(installation.options(format=1))
    found = await asyncio.gather(*(learn(read(manifest)) for manifest in manifests))
    return list(map(Installed, manifests, found))


def drift(installed: Sequence[Installed], kinds: Collection[str]) -> Iterator[Finding]:
    chosen = [each for each in installed if each.kind in kinds]
    for each in sorted(chosen, key=lambda each: isinstance(each.found, Unknown)):
        subject = f"{each.kind} {each.declared['metadata']['name']}"
        if (found := need(each.found)) is None:
            yield Finding(subject, "it is missing")
            continue
        for key, declared in each.declared.items():
            if key == "rules":
                lacking = (rule for rule in declared if rule not in (found.get(key) or ()))
                yield from (Finding(subject, f"it lacks {_rule(rule)}") for rule in lacking)
            elif key != "metadata":
                paths = _differences(declared, found.get(key), key)
                yield from (Finding(subject, f"{path} has been changed") for path in paths)


def _rule(rule: Manifest) -> str:
    return f"the rule to {', '.join(rule['verbs'])} {', '.join(rule['resources'])}"


def _differences(declared: object, found: object, path: str) -> Iterator[str]:
    """Fields that were not declared are passed over, since the API server adds defaults."""
    if isinstance(declared, dict) and isinstance(found, dict):
        for key, value in declared.items():
            yield from _differences(value, found.get(key), f"{path}.{key}")
    elif isinstance(declared, list) and isinstance(found, list) and len(declared) == len(found):
        for index, value in enumerate(declared):
            yield from _differences(value, found[index], f"{path}[{index}]")
    elif declared != found:
        yield path
