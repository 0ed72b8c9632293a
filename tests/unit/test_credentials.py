"""The ways in which a kubeconfig names a user."""

import base64
import json
import subprocess
import sys

import pytest

from muster_kube.credentials import load
from muster_kube.errors import ConfigError
from muster_kube.kubeconfig import Context


def loaded(user, **cluster):
    return load(Context("it", "default", {"server": "https://127.0.0.1:1/", **cluster}, user))


def test_a_token_a_token_file_and_a_password_become_the_header(tmp_path):
    (file := tmp_path / "token").write_text("from-a-file\n")
    assert loaded({"token": "inline"}).authorization == "Bearer inline"
    assert loaded({"tokenFile": str(file)}).authorization == "Bearer from-a-file"
    assert loaded({"username": "a", "password": "b"}).authorization == "Basic YTpi"
    assert (loaded({}).authorization, loaded({}).server) == (None, "https://127.0.0.1:1")


def test_an_oidc_provider_gives_its_token():
    claims = base64.urlsafe_b64encode(json.dumps({"exp": 2**32}).encode()).decode().rstrip("=")
    token = f"head.{claims}.signature"
    provider = {"name": "oidc", "config": {"id-token": token}}
    assert loaded({"auth-provider": provider}).authorization == f"Bearer {token}"


def test_what_cannot_be_used_is_refused_rather_than_skipped(tmp_path):
    (empty := tmp_path / "empty").touch()
    failing = {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}
    for user, cluster, cause in (
        ({"exec": failing}, {}, "returned 1"),
        ({"auth-provider": {"name": "unknown"}}, {}, "no token"),
        ({"tokenFile": str(tmp_path / "absent")}, {}, "absent"),
        ({}, {"certificate-authority": str(empty)}, "is empty"),
    ):
        with pytest.raises(ConfigError, match=cause):
            loaded(user, **cluster)


def test_the_client_does_not_import_the_kubernetes_package():
    code = "import sys, muster_kube.client; sys.exit('kubernetes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
