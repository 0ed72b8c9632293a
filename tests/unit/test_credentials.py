"""The ways in which a kubeconfig names a user."""

import asyncio
import base64
import json
import subprocess
import sys

import psutil
import pytest

from muster_kube.auth import plugins
from muster_kube.auth.credentials import load
from muster_kube.errors import ConfigError
from muster_kube.kubeconfig import Context
from tests.harness.waiting import eventually

VERSION = "client.authentication.k8s.io/v1"


async def loaded(user, **cluster):
    return await load(Context("it", "default", {"server": "https://127.0.0.1:1/", **cluster}, user))


def plugin(script, **entry):
    return {"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script], **entry}}


def answering(**status):
    return f"echo '{json.dumps({'apiVersion': VERSION, 'status': status})}'"


async def test_a_token_a_token_file_and_a_password_become_the_header(tmp_path):
    (file := tmp_path / "token").write_text("from-a-file\n")
    assert (await loaded({"token": "inline"})).authorization == "Bearer inline"
    assert (await loaded({"tokenFile": str(file)})).authorization == "Bearer from-a-file"
    assert (await loaded({"username": "a", "password": "b"})).authorization == "Basic YTpi"
    assert ((await loaded({})).authorization, (await loaded({})).server) == (
        None,
        "https://127.0.0.1:1",
    )


async def test_an_oidc_provider_gives_its_token():
    claims = base64.urlsafe_b64encode(json.dumps({"exp": 2**32}).encode()).decode().rstrip("=")
    token = f"head.{claims}.signature"
    provider = {"name": "oidc", "config": {"id-token": token}}
    assert (await loaded({"auth-provider": provider})).authorization == f"Bearer {token}"


async def test_what_cannot_be_used_is_refused_rather_than_skipped(tmp_path):
    (empty := tmp_path / "empty").touch()
    failing = {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}
    for user, cluster, cause in (
        ({"exec": failing}, {}, "returned 1"),
        ({"auth-provider": {"name": "unknown"}}, {}, "no token"),
        ({"tokenFile": str(tmp_path / "absent")}, {}, "absent"),
        ({}, {"certificate-authority": str(empty)}, "is empty"),
        ({}, {"certificate-authority-data": "abc"}, "not base64"),
        ({}, {"certificate-authority-data": "YWJj"}, "not in PEM"),
        ({"client-certificate-data": "YWJj"}, {}, "not a matching"),
        (plugin("", command="./absent", installHint="Get it from IT"), {}, "Get it from IT"),
        (plugin("echo expired >&2; exit 3"), {}, "returned 3: expired. Log in again"),
        (plugin("echo Welcome"), {}, "printed no ExecCredential"),
        (plugin(answering()), {}, "neither a token nor"),
        (plugin("", args="one"), {}, "exec entry is not valid"),
    ):
        with pytest.raises(ConfigError, match=cause):
            await loaded(user, **cluster)


def test_the_client_does_not_import_the_kubernetes_package():
    code = "import sys, muster_kube.client; sys.exit('kubernetes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_a_server_without_a_scheme_is_https_and_plain_http_gets_no_credential():
    assert (await loaded({}, server="127.0.0.1:1")).server == "https://127.0.0.1:1"
    plain = await loaded({"token": "secret", "as": "ann"}, server="http://127.0.0.1:1")
    assert (plain.authorization, plain.impersonation) == (None, [("Impersonate-User", "ann")])


@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_plugin_that_hangs_is_ended_with_its_children(cancelled, tmp_path, monkeypatch):
    monkeypatch.setattr("os.isatty", lambda _: False)
    monkeypatch.setattr(plugins, "_UNATTENDED_SECONDS", 60 if cancelled else 1)
    (file := tmp_path / "pid").touch()
    loading = asyncio.create_task(loaded(plugin(f"sleep 60 & echo $! >{file}; wait")))
    child = psutil.Process(int(await eventually(file.read_text)))
    if cancelled:
        loading.cancel()
    with pytest.raises(asyncio.CancelledError if cancelled else ConfigError):
        await loading
    await eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


async def test_a_plugin_is_told_of_the_cluster_if_it_asks(tmp_path):
    script = f'echo "$KUBERNETES_EXEC_INFO" >"$OUT"; {answering(token="issued")}'
    env = [{"name": "OUT", "value": str(tmp_path / "info")}]
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    got = await loaded(plugin(script, env=env, provideClusterInfo=True), extensions=extensions)
    assert got.authorization == "Bearer issued"
    told = json.loads((tmp_path / "info").read_text())["spec"]["cluster"]
    assert told == {"server": "https://127.0.0.1:1/", "config": {"audience": "a"}}


def test_a_plugin_does_not_eat_the_commands_input():
    user = plugin(f"cat >/dev/null; {answering(token='issued')}")
    code = (
        "import asyncio; from muster_kube import kubeconfig; from muster_kube.auth import plugins; "
        f"asyncio.run(plugins.resolve(kubeconfig.Context('', '', {{}}, {user!r}))); print(input())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], input=b"mine\n") == b"mine\n"
