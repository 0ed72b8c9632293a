import json
import signal
import stat
import sys

import psutil
import pytest

from muster_cli.errors import Failure
from muster_cli.local import programs, samples
from muster_cli.local.control_planes import ControlPlanes
from muster_cli.local.processes import Processes, free_port
from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.models import Namespace
from tests.harness.waiting import eventually

SLEEPER = [sys.executable, "-c", "import time; time.sleep(300)"]
STUBBORN_PARENT = [
    sys.executable,
    "-c",
    "import signal, subprocess, time; signal.signal(signal.SIGTERM, signal.SIG_IGN);"
    f"print(subprocess.Popen({SLEEPER!r}).pid, flush=True); time.sleep(300)",
]


@pytest.fixture
async def owner(tmp_path):
    processes = Processes(tmp_path)
    yield processes
    await processes.stop_all()


@pytest.fixture(scope="module")
async def sampled(planes, cluster):
    [started] = await planes.start("sampled")
    async with Client(started.target) as client:
        await samples.populate(client, 1)
        yield client
    await started.stop()


async def items(client, path):
    return json.loads(await client.request("GET", path))["items"]


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


async def test_everything_listens_and_connects_on_loopback_only(processes, sampled):
    listening = {}
    for record in json.loads((processes.directory / "processes.json").read_text())["processes"]:
        if record["name"] == "etcd" or record["name"].startswith("sampled-"):
            sockets = psutil.Process(record["pid"]).net_connections("inet")
            assert {end.ip for s in sockets for end in (s.laddr, s.raddr) if end} == {"127.0.0.1"}
            listening[record["name"]] = sum(s.status == psutil.CONN_LISTEN for s in sockets)
    assert listening == {
        "etcd": 2,
        "sampled-kube-apiserver": 1,
        "sampled-kube-controller-manager": 0,
    }


async def test_the_api_server_never_dials_a_node(sampled):
    node = samples.node("local", address="127.0.0.1", pod_cidr="10.1.9.0/24")
    node["status"]["addresses"] = node["status"]["addresses"][:1]
    node["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": free_port()}}
    await samples.create(sampled, node)
    await samples.create(sampled, samples.pod("talker", node="local"))
    with pytest.raises(ApiError, match="no-kubelet-runs-here"):
        await sampled.request("GET", "/api/v1/namespaces/default/pods/talker/log")


async def test_samples_yield_endpoints_and_endpoint_slices(sampled):
    await samples.populate(sampled, 1)
    pods = await items(sampled, "/api/v1/namespaces/shop/pods?labelSelector=app%3Dweb")
    assert [pod["metadata"]["name"] for pod in pods] == ["web-0", "web-1", "web-2"]
    addresses = {pod["status"]["podIP"] for pod in pods}

    async def both_hold_the_pods():
        web = "?labelSelector=app%3Dweb"
        endpoints = await items(sampled, f"/api/v1/namespaces/shop/endpoints{web}")
        slices = await items(sampled, f"/apis/discovery.k8s.io/v1/endpointslices{web}")
        subsets = [subset for each in endpoints for subset in each.get("subsets", [])]
        assert {a["ip"] for subset in subsets for a in subset.get("addresses", [])} == addresses
        assert {e["addresses"][0] for each in slices for e in each["endpoints"] or []} == addresses
        return True

    await eventually(both_hold_the_pods)


async def test_a_new_namespace_takes_a_pod_at_once_and_can_be_deleted(sampled):
    await samples.create(sampled, samples.namespace("brief"))
    await samples.create(sampled, samples.pod("only", "brief"))
    assert await sampled.delete(Namespace.resource, "brief")

    async def it_is_gone():
        return await sampled.get(Namespace, "brief") is None

    await eventually(it_is_gone)


async def test_clusters_share_a_private_kubeconfig_and_nothing_else(planes, cluster, sampled):
    other = planes.clusters["sampled"]
    assert stat.S_IMODE(planes.kubeconfig.stat().st_mode) == 0o600
    assert stat.S_IMODE(planes.directory.stat().st_mode) == 0o700
    assert cluster.ca_pem != other.ca_pem
    assert cluster.service_cidr != other.service_cidr
    async with Client(cluster.target) as client:
        ours, theirs = [await each.get(Namespace, "kube-system") for each in (client, sampled)]
    assert ours.metadata.uid != theirs.metadata.uid


async def test_a_restarted_cluster_keeps_its_objects(planes, sampled):
    before = await sampled.get(Namespace, "shop")
    await planes.clusters["sampled"].restart()
    assert await sampled.get(Namespace, "shop") == before


async def test_a_program_that_dies_at_start_is_named_with_its_last_words(planes):
    with pytest.raises(Failure, match=r"broken-kube-apiserver exited .*unknown flag: --nonsense"):
        await planes.start("broken", flags=["--nonsense"])


async def test_a_directory_in_use_is_refused(processes, cluster):
    second = ControlPlanes(processes.directory, Processes(processes.directory))
    with pytest.raises(Failure, match="a fleet already runs"):
        await second.start("intruder")


async def test_someone_elses_kubeconfig_is_never_overwritten(owner, tmp_path):
    (tmp_path / "kubeconfig").write_text("precious")
    with pytest.raises(Failure, match="is not from muster"):
        await ControlPlanes(tmp_path, owner).start("hub")
    assert (tmp_path / "kubeconfig").read_text() == "precious"


async def test_a_second_owner_stops_everything_even_if_frozen_or_stubborn(owner, tmp_path):
    frozen, stubborn = owner.start("frozen", SLEEPER), owner.start("stubborn", STUBBORN_PARENT)
    grandchild = psutil.Process(int(await eventually(stubborn.last_log_line)))
    frozen.send_signal(signal.SIGSTOP)

    assert await Processes(tmp_path).stop_all() == ["frozen", "stubborn"]

    assert (frozen.running, stubborn.running) == (False, False)
    assert (await frozen.wait(), await stubborn.wait()) == (-signal.SIGTERM, -signal.SIGKILL)
    assert has_ended(grandchild)
    assert Processes(tmp_path).running() == []


async def test_a_recycled_pid_is_not_killed(owner, tmp_path):
    bystander = owner.start("bystander", SLEEPER)
    ledger = json.loads((tmp_path / "processes.json").read_text())
    ledger["processes"][0]["created"] -= 60
    (tmp_path / "processes.json").write_text(json.dumps(ledger))

    assert await Processes(tmp_path).stop_all() == []
    assert bystander.running


async def test_a_folder_of_programs_is_used_and_what_it_lacks_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("MUSTER_BIN_DIR", str(tmp_path))
    (tmp_path / "etcd").touch(mode=0o755)
    (tmp_path / "helm").touch(mode=0o644)
    assert await programs.find("etcd") == {"etcd": tmp_path / "etcd"}
    with pytest.raises(Failure, match=r"has no executable kubectl, helm\. "):
        await programs.find("etcd", "kubectl", "helm")

    monkeypatch.setenv("MUSTER_BIN_DIR", str(tmp_path / "absent"))
    with pytest.raises(Failure, match="is not a folder"):
        await programs.find("etcd")


async def test_an_unsupported_platform_is_told_to_bring_its_own_programs(tmp_path, monkeypatch):
    monkeypatch.delenv("MUSTER_BIN_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    with pytest.raises(Failure, match=r"riscv64\. Set MUSTER_BIN_DIR to a folder that holds etcd"):
        await programs.find("etcd")
