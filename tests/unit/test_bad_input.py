"""Bad input gets one line with the cause, and the right exit code."""

import json
import subprocess

import pytest

from muster_cli.local.fleet import MUSTER
from muster_cli.local.processes import free_port

JOIN = "join edge --member-context there"


def fails(line, code, cwd):
    result = subprocess.run([*MUSTER, *line.split()], capture_output=True, text=True, cwd=cwd)
    [error] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (code, ""), error
    return error


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("membres", "No such command 'membres'"),
        ("get", "Missing argument 'KIND'. See: muster get --help"),
        ("get secrets", "Secrets are never reported"),
        ("get pods -l a=(", "selector"),
        ("get pods -n Bad_Name", "not the name of a namespace"),
        ("get pods -o xml", "'xml' is not one of"),
        ("get pods --hub-address nowhere", "is not HOST:PORT"),
        ("get svcim --unhealthy", "--unhealthy does not apply to serviceimports"),
        ("describe pod/web", "cannot describe 'pod'"),
        ("describe serviceimport/", "is not the name of a service"),
        ("describe web -n shop", "a member has no namespace"),
        ("describe Edge_7", "is not a member name"),
        (f"invite {'a' * 50}", "at most 49"),
        ("invite edge --ttl 5", "is not a duration"),
        ("invite edge --ttl 1m", "between 10m and 168h"),
        ("invite edge --label region", "is not KEY=VALUE"),
        ("invite edge --label a=b/c", "b/c"),
        ("wait edge --for Happy", "is not one of AccessGranted"),
        ("join edge --external", "--member-context"),
        ("join --member-context there", "name the member"),
        (f"{JOIN} --external --image muster", "exclude each other"),
        ("join --invitation muster1.abc --member-context there", "never the text itself"),
        ("hub install --dry-run", "pass --image"),
        ("hub install --external --address https://hub", "is not HOST:PORT"),
        ("hub run --listen 7443", "is not HOST:PORT"),
        ("member run --metrics-listen 8080", "is not HOST:PORT"),
    ],
)
def test_bad_usage_exits_2(line, cause, tmp_path):
    assert cause in fails(line, 2, tmp_path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("members", "no kubeconfig was found"),
        ("get pods --kubeconfig absent", "cannot read the kubeconfig absent"),
        ("--kubeconfig prose members", "prose is not a kubeconfig"),
        ("members --kubeconfig down --context other", "Its contexts are: down"),
        ("members --kubeconfig down", "cannot reach the API server"),
        ("get pods --kubeconfig down", "cannot reach the API server"),
        ("hub install --external --kubeconfig down", "cannot reach the API server"),
        ("join --invitation absent --member-context there", "cannot read the invitation"),
        ("join --invitation prose --member-context there", "this is not an invitation"),
    ],
)
def test_a_file_or_a_cluster_that_cannot_be_used_exits_1(line, cause, tmp_path):
    down = {
        "current-context": "down",
        "contexts": [{"name": "down", "context": {"cluster": "down"}}],
        "clusters": [{"name": "down", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
    }
    (tmp_path / "down").write_text(json.dumps(down))
    (tmp_path / "prose").write_text("Dear colleague,\nthe file is attached.")
    assert cause in fails(line, 1, tmp_path)


def test_a_context_whose_user_is_missing_does_not_go_on_anonymously(tmp_path):
    (tmp_path / "part").write_text(
        "contexts: [{name: it, context: {cluster: it, user: ann}}]\n"
        f"clusters: [{{name: it, cluster: {{server: 'https://127.0.0.1:{free_port()}'}}}}]"
    )
    assert "names the user 'ann'" in fails("members --kubeconfig part --context it", 1, tmp_path)
