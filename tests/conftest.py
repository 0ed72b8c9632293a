"""Keeps every test, and every process that one starts, away from the developer's own clusters."""

import os

import pytest

pytest.register_assert_rewrite("tests.harness")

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
