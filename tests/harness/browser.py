"""Headless Chromium that reaches nothing but loopback."""

import contextlib
import os
import shutil
import subprocess

import pytest
from playwright.async_api import async_playwright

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
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if found := shutil.which(name):
            return found
    advice = "The dashboard's tests need Chromium on PATH. On Debian: sudo apt-get install chromium"
    if not shutil.which("apt-get") or os.geteuid():
        pytest.fail(advice)
    apt = "apt-get", "--yes", "-o", "DPkg::Lock::Timeout=120"
    env = os.environ | environment | {"DEBIAN_FRONTEND": "noninteractive"}
    for step in (("update",), ("install", "--no-install-recommends", "chromium", "fonts-inter")):
        done = subprocess.run([*apt, *step], env=env, capture_output=True, text=True)
        if done.returncode:
            pytest.fail(f"{advice}. apt-get says: {done.stderr}")
    return shutil.which("chromium")


@contextlib.asynccontextmanager
async def chromium(path):
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser
        finally:
            await browser.close()
