"""HTTPS_PROXY and NO_PROXY mean what they mean to kubectl."""

import pytest

from muster_proto.proxies import proxy_for


@pytest.mark.parametrize(
    ("no_proxy", "spared", "proxied"),
    [
        ("", ["localhost", "127.0.0.2", "::1"], ["example.com", "10.0.0.1"]),
        ("*", ["example.com", "10.0.0.1"], []),
        ("Example.com", ["example.com", "hub.EXAMPLE.com"], ["notexample.com"]),
        (".example.com", ["hub.example.com"], ["example.com"]),
        ("*.example.com", ["hub.example.com"], ["example.com"]),
        ("a.test:443 , b.test:80,", ["a.test"], ["b.test"]),
        ("10.0.0.0/8,fd00::/8", ["10.2.3.4", "fd00::1"], ["11.0.0.1", "example.com"]),
        ("10.0.0.1,fd00::1,[fd00::2]:443", ["10.0.0.1", "fd00::1", "fd00::2"], ["110.0.0.1"]),
        ("a/b,[,c:d,:443,0.1", [], ["example.com", "10.0.0.1"]),
    ],
)
def test_no_proxy_spares_what_it_names_and_no_more(monkeypatch, no_proxy, spared, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    found = {host: proxy_for(host, 443) for host in spared + proxied}
    assert found == dict.fromkeys(spared) | dict.fromkeys(proxied, "http://proxy.test:3128")


def test_only_https_proxy_counts_and_upper_case_comes_first(monkeypatch):
    for name, expected in (
        ("http_proxy", None),
        ("https_proxy", "http://https_proxy"),
        ("HTTPS_PROXY", "http://HTTPS_PROXY"),
    ):
        monkeypatch.setenv(name, f"http://{name}")
        assert proxy_for("example.com", 443) == expected
