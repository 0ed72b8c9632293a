"""ServiceAccounts with token kubeconfigs, since no client certificate can pass an API relay."""

import base64
import json
from dataclasses import dataclass, field
from pathlib import Path

from muster_cli.files import write_private
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from tests.harness.waiting import eventually

NAMESPACE = "default"
_RBAC = "rbac.authorization.k8s.io"

READ_EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]


@dataclass(frozen=True)
class Account:
    user: str
    kubeconfig: Path
    token: str = field(repr=False)

    @property
    def target(self):
        return Target(self.kubeconfig)


async def create_account(cluster, name, destination, *, role=READ_EVERYTHING):
    """Makes the ServiceAccount `default/<name>`, and writes its kubeconfig to `destination`.

    `role` is the name of a ClusterRole, or the rules of one to make as `test:<name>`. Returns once
    the first rule is in force. Calling it again replaces the rules and issues another token.
    """
    user, grant = f"system:serviceaccount:{NAMESPACE}:{name}", {"name": f"test:{name}"}
    identity = {"name": name, "namespace": NAMESPACE}
    rbac = {"apiVersion": f"{_RBAC}/v1", "metadata": grant}
    async with Client(cluster.target) as admin:
        await admin.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": identity})
        if not isinstance(role, str):
            await admin.apply(rbac | {"kind": "ClusterRole", "rules": role})
            role = grant["name"]
        binding = {
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", **identity}],
        }
        await admin.apply(rbac | binding)
        await eventually(lambda: _in_force(admin, user, role))
        path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{name}/token"
        issued = await admin.request("POST", path, body={"spec": {"expirationSeconds": 86400}})

    token = json.loads(issued)["status"]["token"]
    server = {
        "server": cluster.server,
        "certificate-authority-data": base64.b64encode(cluster.ca_pem).decode(),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": cluster.name,
        "contexts": [{"name": cluster.name, "context": {"cluster": cluster.name, "user": name}}],
        "clusters": [{"name": cluster.name, "cluster": server}],
        "users": [{"name": name, "user": {"token": token}}],
    }
    return Account(user, write_private(destination, json.dumps(config).encode()), token)


async def _in_force(admin, user, role):
    """The authoriser reads RBAC from a cache, which lags behind a write."""
    stored = json.loads(await admin.request("GET", f"/apis/{_RBAC}/v1/clusterroles/{role}"))
    rule = next((rule for rule in stored["rules"] or () if "resources" in rule), None)
    if rule is None:
        return "aggregationRule" not in stored
    attributes = {
        "group": rule["apiGroups"][0],
        "resource": rule["resources"][0],
        "verb": rule["verbs"][0],
        "name": rule.get("resourceNames", [""])[0],
    }
    review = await admin.request(
        "POST",
        "/apis/authorization.k8s.io/v1/subjectaccessreviews",
        body={"spec": {"user": user, "resourceAttributes": attributes}},
    )
    return json.loads(review)["status"]["allowed"]
