"""The programs that an operator uses beside muster: kubectl, helm and promtool."""

import asyncio
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from muster_cli.files import cache_dir
from tests.harness.fleet import Result

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


class Tool:
    """Has a home of its own, and knows no cluster but the one that it is given."""

    def __init__(self, path, home, cluster=None):
        self._path = path
        self._environment = {"HOME": str(home), "KUBECONFIG": str(home / "no-such-kubeconfig")}
        self._flags = ()
        if cluster:
            self._environment["KUBECONFIG"] = str(cluster.target.kubeconfig)
            self._flags = ("--kube-context" if path.name == "helm" else "--context", cluster.name)

    async def __call__(self, *args, input="", check=True):
        done = await asyncio.to_thread(
            subprocess.run,
            [self._path, *self._flags, *args],
            env=self._environment,
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return Result(done.returncode, done.stdout, done.stderr)


class Helm(Tool):
    async def chart(self, verb, chart, values, *args, release=None, check=True):
        """`chart` is a folder of deploy/, and the release's name unless there is another."""
        command = verb, release or chart, DEPLOY / chart, "--values=-", *args
        return await self(*command, input=json.dumps(values), check=check)


def objects(text):
    """The documents of a YAML stream, by kind and name."""
    found = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return {(each["kind"], each["metadata"]["name"]): each for each in found}


def find_promtool(environment):
    """From PATH, or else unpacked from Debian's package, because conda-forge has none."""
    cached = cache_dir() / "programs" / "promtool"
    if found := shutil.which("promtool") or shutil.which(cached):
        return Path(found)
    if not shutil.which("apt-get"):
        pytest.fail("promtool is not on PATH, and there is no apt to get it. Install Prometheus")

    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:

        def run(*argv):
            done = subprocess.run(
                argv, cwd=scratch, env=os.environ | environment, capture_output=True, text=True
            )
            if done.returncode:
                pytest.fail(f"cannot get promtool. Put it on PATH. {argv[0]} says: {done.stderr}")
            return done.stdout

        # Lists of its own need no root, and the machine's may be empty.
        Path(scratch, "lists/partial").mkdir(parents=True)
        private = "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"
        run("apt-get", *private, "update")
        # Later releases have split it from the server's package.
        is_split = "promtool" in run("apt-cache", *private, "pkgnames", "promtool").split()
        run("apt-get", *private, "download", "promtool" if is_split else "prometheus")
        run("dpkg", "--extract", *Path(scratch).glob("*.deb"), "root")
        return Path(scratch, "root/usr/bin/promtool").replace(cached)
