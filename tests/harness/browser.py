"""Headless Chromium that reaches nothing but loopback."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from playwright.async_api import async_playwright

INSTALL_SECONDS = 600

_ADVICE = "The dashboard's tests need Chromium on PATH. On Debian: sudo apt-get install chromium"
_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def find_chromium(environment):
    """From PATH, or else from Debian's packages, which takes root."""
    apt_get = shutil.which("apt-get")
    if not apt_get or os.geteuid():
        return _on_path() or pytest.fail(_ADVICE)
    deadline = time.monotonic() + INSTALL_SECONDS
    # Workers take turns even to look: the program is on PATH before its installation is done, and
    # a second `apt-get update` fails instead of waiting. Every worker can lock this one file.
    with Path(apt_get).open("rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        return _on_path() or _install(environment, deadline)


def _on_path():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    return next(filter(None, found), None)


def _install(environment, deadline):
    def apt_get(*args):
        try:
            return subprocess.run(
                ["apt-get", "--yes", "-o", "DPkg::Lock::Timeout=120", *args],
                env=os.environ | environment | {"DEBIAN_FRONTEND": "noninteractive"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=deadline - time.monotonic(),
            )
        except subprocess.TimeoutExpired:
            pytest.fail(f"{_ADVICE}. apt-get did not finish in {INSTALL_SECONDS} s")

    # Its exit code proves nothing: it is 0 with every mirror down, and 100 for one bad source.
    updated = apt_get("update")
    installed = apt_get("install", "--no-install-recommends", "chromium", "fonts-inter")
    if installed.returncode or not (found := _on_path()):
        pytest.fail(f"{_ADVICE}. apt-get says:\n{updated.stderr}{installed.stderr}")
    return found


@contextlib.asynccontextmanager
async def chromium(path):
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser
        finally:
            await browser.close()
