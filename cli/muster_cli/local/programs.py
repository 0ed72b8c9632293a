"""Finds the programs that a local fleet runs, and installs them on first use."""

import asyncio
import fcntl
import os
import platform
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from muster_cli.errors import Failure
from muster_cli.files import cache_dir

_CHANNEL = "conda-forge"
_DOWNLOAD_SECONDS = 900


@dataclass(frozen=True)
class _Package:
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def prefix(self) -> Path:
        return cache_dir() / "programs" / f"{self.name}-{self.version}"

    @property
    def receipt(self) -> Path:
        """Written last, so a prefix without one is the remains of an interrupted install."""
        return self.prefix / ".complete"

    def provides(self, programs: list[str]) -> bool:
        paths = [self.receipt, *(self.prefix / "bin" / program for program in programs)]
        return all(path.exists() for path in paths)


_KUBERNETES = "1.34.3"
_PACKAGES = {
    "etcd": _Package("etcd", "3.4.16"),
    "kube-apiserver": _Package("kubernetes-server", _KUBERNETES),
    "kube-controller-manager": _Package("kubernetes-server", _KUBERNETES),
    "kubectl": _Package("kubernetes-client", _KUBERNETES),
    "helm": _Package("kubernetes-helm", "4.2.0"),
    "faketime": _Package("libfaketime", "0.9.8"),
    "postgres": _Package("postgresql", "18.6"),
}


async def find(*names: str) -> dict[str, Path]:
    """Each program's path: in `MUSTER_BIN_DIR` if that is set, else in the user's cache."""
    if folder := os.environ.get("MUSTER_BIN_DIR"):
        return _in_folder(Path(folder).expanduser().absolute(), names)
    return await _in_cache(names)


async def _in_cache(names: tuple[str, ...]) -> dict[str, Path]:
    if _missing(names):
        try:
            async with _cache_lock():
                if packages := _missing(names):  # Whoever held the lock may have done the work.
                    await _install(packages, instead=_own_folder_hint(names))
        except OSError as error:
            raise Failure(
                f"cannot write to {cache_dir()}: {error.strerror}. "
                "Set XDG_CACHE_HOME to a folder that you can write to"
            ) from error
    return {name: _PACKAGES[name].prefix / "bin" / name for name in names}


def _in_folder(folder: Path, names: tuple[str, ...]) -> dict[str, Path]:
    if not folder.is_dir():
        raise Failure(f"MUSTER_BIN_DIR names {folder}, which is not a folder. Correct or unset it")
    if absent := [name for name in names if not shutil.which(folder / name)]:
        raise Failure(
            f"{folder} has no executable {', '.join(absent)}. "
            "Add what is missing, or unset MUSTER_BIN_DIR to have the programs downloaded"
        )
    return {name: folder / name for name in names}


def _own_folder_hint(names: tuple[str, ...]) -> str:
    return f"MUSTER_BIN_DIR to a folder that holds {', '.join(names)}"


def _missing(names: tuple[str, ...]) -> list[_Package]:
    wanted: dict[_Package, list[str]] = {}
    for name in names:
        wanted.setdefault(_PACKAGES[name], []).append(name)
    return [package for package, programs in wanted.items() if not package.provides(programs)]


@asynccontextmanager
async def _cache_lock() -> AsyncIterator[None]:
    """The kernel drops the lock with its holder, so a killed install blocks nobody."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with (cache_dir() / "install.lock").open("w") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.1)  # A thread that blocked here could not be cancelled.
        yield


async def _install(packages: list[_Package], *, instead: str) -> None:
    system = f"{platform.system()} {platform.machine()}"
    if system != "Linux x86_64":
        raise Failure(f"programs can be downloaded for Linux x86_64, not {system}. Set {instead}")
    try:
        import rattler
    except ImportError as error:
        raise Failure(
            "downloading programs needs the demo extra. "
            "In Muster's source, run: pip install '.[demo]'"
        ) from error

    listed = ", ".join(map(str, packages))
    print(f"Downloading {listed} from {_CHANNEL} into {cache_dir()}", file=sys.stderr, flush=True)
    downloads = cache_dir() / "downloads"
    gateway = rattler.Gateway(cache_dir=downloads / "index")

    async def install(package: _Package) -> None:
        package.receipt.unlink(missing_ok=True)
        shutil.rmtree(package.prefix, ignore_errors=True)
        records = await rattler.solve(
            [_CHANNEL],
            [f"{package.name}=={package.version}"],
            gateway=gateway,
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            package.prefix,
            cache_dir=downloads / "packages",
            execute_link_scripts=False,
            show_progress=False,
        )
        package.receipt.touch()

    try:
        async with asyncio.timeout(_DOWNLOAD_SECONDS), asyncio.TaskGroup() as group:
            for package in packages:
                group.create_task(install(package), name=f"install {package}")
    except (ExceptionGroup, TimeoutError) as error:  # Rattler's errors share no base class.
        first = error.exceptions[0] if isinstance(error, ExceptionGroup) else "it took too long"
        cause = " ".join(str(first).rpartition("Caused by:")[2].split()).rstrip(".")
        raise Failure(
            f"cannot download {listed} from {_CHANNEL}: {cause}. Try again, or set {instead}"
        ) from error
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
