"""Child processes that may outlive their starter, and that another process can stop later."""

import asyncio
import os
import random
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from muster_cli.errors import Failure

try:
    import psutil
except ImportError as error:
    raise Failure(
        "a local fleet needs the demo extra. In Muster's source, run: pip install '.[demo]'"
    ) from error

_LEDGER_VERSION = 1
_GRACE_SECONDS = 2.0
_KILL_SECONDS = 10.0
_POLL_SECONDS = 0.01
_LOG_TAIL_BYTES = 8192

# Below the ephemeral range, where any outgoing connection could take a port before its owner binds.
_PORTS = range(12000, 30000)
# Holding a port's UDP twin reserves it against every caller of `free_port`, in any process.
_reservations: deque[socket.socket] = deque()
_RESERVED = 256


def free_port() -> int:
    """A loopback port that is free now, and that no other caller has been given lately."""
    for port in random.SystemRandom().sample(_PORTS, 500):
        twin = socket.socket(type=socket.SOCK_DGRAM)
        try:
            with socket.socket() as probe:
                twin.bind(("127.0.0.1", port))
                probe.bind(("127.0.0.1", port))
        except OSError:
            twin.close()
            continue
        _reservations.append(twin)
        if len(_reservations) > _RESERVED:
            _reservations.popleft().close()
        return port
    raise Failure("no port is free on 127.0.0.1. Check that the loopback interface is up")


class Process:
    """A child of this process. Made by `Processes.start`."""

    def __init__(self, name: str, child: subprocess.Popen[bytes], log: Path) -> None:
        self.name = name
        self.pid = child.pid
        self.log = log
        self._child = child
        self._handle = psutil.Process(child.pid)

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def send_signal(self, number: int) -> None:
        """Does nothing once the process has ended."""
        self._child.send_signal(number)

    async def wait(self) -> int:
        """The exit code, or minus the signal that ended it."""
        while (code := self._child.poll()) is None:
            await asyncio.sleep(_POLL_SECONDS)
        return code

    async def stop(self) -> None:
        """Asks it to end, and kills it if it has not within two seconds."""
        await _end([self._handle], grace=_GRACE_SECONDS)
        await self.wait()

    async def kill(self) -> None:
        await _end([self._handle], grace=0)
        await self.wait()

    def last_log_line(self) -> str:
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - _LOG_TAIL_BYTES))
            lines = file.read().decode(errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else ""


class _Record(msgspec.Struct, frozen=True):
    name: str
    pid: int
    created: float

    def find(self) -> psutil.Process | None:
        """`None` if it has ended, even if its pid now belongs to something else."""
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process = psutil.Process(self.pid)
            if _created(process) == self.created and _alive(process):
                return process
        return None


class _Ledger(msgspec.Struct, frozen=True):
    version: int
    processes: list[_Record] = []


class Processes:
    """Owns every process that was started for one directory, by this object or an earlier one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self._ledger = self.directory / "processes.json"
        self.children: list[Process] = []

    def start(
        self, name: str, argv: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        """Appends its output to `logs/<name>.log`. `env` is its whole environment, if given."""
        others = [record for record in self._read() if record.find()]
        log = self.directory / "logs" / f"{name}.log"
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            log.parent.mkdir(mode=0o700, exist_ok=True)
            with log.open("ab") as output:
                child = subprocess.Popen(
                    argv,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,  # Ctrl-C reaches only the starter, which tidies up.
                )
            process = Process(name, child, log)
            self.children.append(process)
            self._write([*others, _Record(name, child.pid, _created(process._handle))])
        except OSError as error:
            raise Failure(
                f"cannot start {name}: {error.strerror}. Check {error.filename or self.directory}"
            ) from error
        return process

    def running(self) -> list[str]:
        """The names of those that are still running."""
        return [record.name for record in self._read() if record.find()]

    async def stop_all(self) -> list[str]:
        """Stops them all at once. Returns the names of those that were running."""
        try:
            found = {handle: record.name for record in self._read() if (handle := record.find())}
            await _end(list(found), grace=_GRACE_SECONDS)
            self._ledger.unlink(missing_ok=True)
        finally:  # This object's own children do not depend on a readable ledger.
            await _end([child._handle for child in self.children], grace=0)
            while self.children:
                await self.children.pop().wait()
        return list(found.values())

    def _read(self) -> list[_Record]:
        try:
            ledger = msgspec.json.decode(self._ledger.read_bytes(), type=_Ledger)
        except FileNotFoundError:
            return []
        except (OSError, msgspec.DecodeError) as error:
            raise Failure(
                f"cannot read {self._ledger}: {error}. Name another directory, or delete the file"
            ) from error
        if ledger.version != _LEDGER_VERSION:
            raise Failure(f"another version of muster wrote {self._ledger}. Use that version")
        return ledger.processes

    def _write(self, records: list[_Record]) -> None:
        draft = self._ledger.with_suffix(f".{os.getpid()}")
        draft.write_bytes(msgspec.json.encode(_Ledger(_LEDGER_VERSION, records)))
        draft.replace(self._ledger)


def _created(process: psutil.Process) -> float:
    """Linux counts from boot, and its idea of when that was moves whenever the clock is set."""
    return round(process.create_time() - (psutil.boot_time() if psutil.LINUX else 0), 2)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def _end(processes: list[psutil.Process], *, grace: float) -> None:
    """Ends these and their descendants. psutil refuses to signal a pid that has been reused."""
    family = list(processes)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            family += process.children(recursive=True)
    try:
        if grace:
            _signal(family, signal.SIGTERM)
            _signal(family, signal.SIGCONT)  # A stopped process acts on nothing until it runs.
            await _until(lambda: not any(map(_alive, family)), seconds=grace)
    finally:  # Also on cancellation: a second Ctrl-C must not leave anything behind.
        _signal(family, signal.SIGKILL)
    await _until(lambda: not any(map(_alive, family)), seconds=_KILL_SECONDS)


def _signal(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


async def _until(done: Callable[[], bool], *, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
