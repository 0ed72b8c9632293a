"""A real PostgreSQL on loopback, which asks for a password."""

import asyncio
import os
import pwd
import secrets
import shutil
import signal
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from muster_cli.files import cache_dir
from muster_cli.local.processes import Processes, free_port
from muster_cli.local.startup import until_ready

_USER = "muster"
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "default_transaction_isolation": "serializable",  # As some admins set it.
    "fsync": "off",  # Only the server is ever killed, not the machine.
    "dynamic_shared_memory_type": "mmap",  # In the data folder, so a kill leaves nothing behind.
}
_BECOME = """
import os, sys
os.setgroups([])
os.setgid(int(sys.argv[2]))
os.setuid(int(sys.argv[1]))
os.chdir("/")
os.execv(sys.argv[3], sys.argv[3:])
"""


async def find_postgres(find_programs):
    """For root, from a cache that `nobody` can enter: the programs hold the path of their files."""
    with pytest.MonkeyPatch.context() as patch:
        folders = (folder for folder in (cache_dir(), *cache_dir().parents) if folder.exists())
        if os.geteuid() == 0 and not all(each.stat().st_mode & stat.S_IXOTH for each in folders):
            patch.setenv("XDG_CACHE_HOME", "/var/cache")
        return (await find_programs("postgres"))["postgres"]


class Postgres:
    """Use as `async with Postgres(program, folder) as server`. Its log goes under `folder`."""

    def __init__(self, program, folder, *, disk=None):
        self._disk = disk
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.process = None
        self._bin = program.resolve().parent
        self._processes = Processes(folder)
        self._databases = []
        self._as_owner = []

    async def __aenter__(self):
        # Not under pytest's folder, which no other user may enter.
        self._home = Path(tempfile.mkdtemp(prefix="muster-postgres-", dir=self._disk))
        self._data = self._home / "data"
        try:
            (self._home / "password").write_text(self.password)
            if os.geteuid() == 0:
                self._hand_to_nobody()
            await self._initialise()
            await self.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        try:
            await self._end(signal.SIGQUIT)
        finally:
            await self._processes.stop_all()
            shutil.rmtree(self._home)

    def url(self, database):
        return f"postgresql://{_USER}:{self.password}@127.0.0.1:{self.port}/{database}"

    async def database(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(4)}"
        await self.sql(f"CREATE DATABASE {name}")
        self._databases.append(name)
        return self.url(name)

    async def sql(self, statement, url=None):
        """What psql prints: a line for each row, with `|` between columns."""
        flags = "--no-psqlrc", "--no-align", "--tuples-only", f"--command={statement}"
        return await _run(self._bin / "psql", *flags, url or self.url("postgres"))

    async def start(self):
        """Returns when it accepts connections."""
        await self._start(self.port)

    async def stop(self):
        """As for a restart: ends every connection, and keeps all that was committed."""
        await self._end(signal.SIGINT)

    async def kill(self):
        await self.process.kill()

    async def wipe(self):
        """Stops it and starts it again. Every URL still works, and leads to an empty database."""
        await self.stop()
        shutil.rmtree(self._data)
        await self._initialise()
        # On another port, so that no client finds the server without its database.
        aside = free_port()
        await self._start(aside)
        for name in self._databases:
            url = self.url("postgres").replace(f":{self.port}/", f":{aside}/")
            await self.sql(f"CREATE DATABASE {name}", url)
        await self.stop()
        await self.start()

    def _hand_to_nobody(self):
        """PostgreSQL refuses to run as root."""
        nobody = pwd.getpwnam("nobody")
        for path in (self._home, self._home / "password"):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
        ids = str(nobody.pw_uid), str(nobody.pw_gid)
        self._as_owner = [sys.executable, "-IS", "-c", _BECOME, *ids]

    async def _initialise(self):
        flags = [
            f"--pgdata={self._data}",
            f"--username={_USER}",
            f"--pwfile={self._home / 'password'}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            # As on most servers, text does not sort by its bytes unless a query asks for that.
            "--locale-provider=icu",
            "--icu-locale=en-US-u-ka-shifted",
            "--no-sync",
        ]
        await _run(*self._as_owner, self._bin / "initdb", *flags)

    async def _start(self, port):
        flags = [f"--{name}={value}" for name, value in (_SETTINGS | {"port": port}).items()]
        argv = [*self._as_owner, self._bin / "postgres", "-D", self._data, *flags]
        self.process = self._processes.start("postgres", argv, env={})

        async def accepts():
            where = "--host=127.0.0.1", f"--port={port}", f"--username={_USER}", "--dbname=postgres"
            return "accepting" in await _run(self._bin / "pg_isready", *where, check=False)

        await until_ready(accepts, self.process)

    async def _end(self, number):
        if self.process:
            self.process.send_signal(number)
            async with asyncio.timeout(30):
                await self.process.wait()


async def _run(*argv, check=True):
    process = await asyncio.create_subprocess_exec(
        *argv, env={"TZ": "GMT"}, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE
    )
    out, err = await process.communicate()
    assert not (check and process.returncode), err.decode()
    return out.decode().strip()
