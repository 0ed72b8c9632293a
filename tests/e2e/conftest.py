"""Real control planes, shared by the end-to-end tests."""

import shutil
import subprocess

import pytest

from muster_cli.local.control_planes import ControlPlanes
from muster_cli.local.processes import Processes
from tests.harness.fleet import Fleet


@pytest.fixture(scope="session", autouse=True)
async def control_plane_programs(find_programs):
    """Fetched first, so that no test, and no command that a test runs, has to download them."""
    return await find_programs("etcd", "kube-apiserver", "kube-controller-manager")


@pytest.fixture(scope="session")
def recent_kubernetes(control_plane_programs):
    version = subprocess.check_output([control_plane_programs["kube-apiserver"], "--version"])
    if b"v1.30." in version:
        pytest.skip("Kubernetes 1.30 lacks a feature that this test needs")


@pytest.fixture(scope="session")
async def processes(tmp_path_factory):
    owner = Processes(tmp_path_factory.mktemp("planes"))
    try:
        yield owner
    finally:
        await owner.stop_all()
        # pytest keeps the folders of recent runs. The logs are worth that; etcd's data is not.
        shutil.rmtree(owner.directory / "control-planes", ignore_errors=True)


@pytest.fixture(scope="session")
async def planes(processes):
    """Each cluster needs a name of its own, and takes 300 MB until it is stopped."""
    return ControlPlanes(processes.directory, processes)


@pytest.fixture(scope="session")
async def cluster(planes):
    """Shared by many tests, so work in a namespace of your own and never stop it."""
    [scratch] = await planes.start("scratch")
    return scratch


@pytest.fixture(scope="session")
async def fleet_clusters(planes):
    return await planes.start("hub", "one", "two")


@pytest.fixture
async def fleet(fleet_clusters, tmp_path):
    """Nothing is installed or running yet: begin with `await fleet.start()`."""
    hub, *members = fleet_clusters
    async with Fleet(tmp_path, hub, members) as fresh:
        yield fresh
