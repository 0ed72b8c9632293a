"""Keeps every test, and every process that one starts, away from the developer's own clusters."""

import os

import pytest

from muster_cli.local import programs

pytest.register_assert_rewrite("tests.harness")

from tests.harness.postgres import Postgres, find_postgres  # noqa: E402

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


@pytest.fixture(scope="session", autouse=True)
def ambient_proxies(tmp_path_factory):
    """Hides kubeconfigs and proxies. Yields the proxy variables, which downloads still need."""
    proxies = {key: value for key, value in os.environ.items() if key.lower() in _PROXY_VARIABLES}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-such-kubeconfig"))
        for name in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", *proxies):
            patch.delenv(name, raising=False)
        yield proxies


@pytest.fixture(scope="session")
def find_programs(ambient_proxies):
    """`programs.find`, with the developer's proxy settings back in place while it runs."""

    async def find(*names):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in ambient_proxies.items():
                patch.setenv(name, value)
            return await programs.find(*names)

    return find


@pytest.fixture(scope="session")
async def postgres(find_programs, tmp_path_factory):
    """Shared by many tests, so take a `database()` of your own and never stop it."""
    program = await find_postgres(find_programs)
    async with Postgres(program, tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
async def own_postgres(find_programs, tmp_path):
    """Running, and the test's to stop, kill or wipe."""
    program = await find_postgres(find_programs)
    async with Postgres(program, tmp_path / "postgres") as server:
        yield server
