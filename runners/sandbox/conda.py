"""Finds and downloads conda-forge's packages. They are not opened here."""

import asyncio
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2
import rattler
from packaging.version import InvalidVersion, Version
from rattler.exceptions import GatewayError, SolverError

from runners import outbound
from runners.errors import Problem

Package = rattler.RepoDataRecord

CHANNEL = "https://conda.anaconda.org/conda-forge"
SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
# The image's own compiler and linker serve.
LEFT_OUT = ("gcc_", "gxx_", "gfortran_", "binutils", "ld_impl_", "sysroot_", "libgfortran")
PATIENCE_SECONDS = 60
REACH_IT = "Let Aval's machine reach it, or name an `image` that has this version in aval.toml."


@dataclass(frozen=True)
class Platform:
    machine: str
    glibc: str


class Channel:
    def __init__(self, platform: Platform, folder: Path) -> None:
        self._subdirs = [rattler.Subdir(SUBDIRS[platform.machine]), rattler.Subdir("noarch")]
        self._system = [
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
            for name, version in {"__glibc": platform.glibc, "__linux": "4.18", "__unix": "0"}.items()
        ]
        self._folder = folder
        # Its usual client would send the logins that it finds on this machine.
        self._gateway = rattler.Gateway(folder / "index", client=rattler.Client(timeout=5 * PATIENCE_SECONDS))

    async def versions(self, name: str) -> set[Version]:
        try:
            found = await self._gateway.query(
                [CHANNEL], self._subdirs, [name], recursive=False, channel_relations="disabled"
            )
        except GatewayError as error:
            raise await _why_not_reached(error) from error
        return set(_versions(package for packages in found for package in packages))

    async def solve(self, specs: Sequence[str], beside: Sequence[Package] = ()) -> list[Package]:
        """What the specs need that is not `beside` them yet, each after its own needs. Empty if they cannot be met."""
        try:
            solved = await rattler.solve(
                [CHANNEL],
                specs,
                self._gateway,
                self._subdirs,
                pinned_packages=beside,
                virtual_packages=self._system,
                channel_relations="disabled",
            )
        except SolverError:
            return []
        except GatewayError as error:
            raise await _why_not_reached(error) from error
        had = {package.name.normalized for package in beside}
        unseen = {name: each for each in solved if (name := each.name.normalized) not in had}
        return _needed(specs, unseen)

    async def download(self, packages: Sequence[Package]) -> list[Path]:
        files = [self._folder / Path(package.file_name).name for package in packages]
        limits = httpx2.Limits(max_connections=4)
        timeout = httpx2.Timeout(PATIENCE_SECONDS, pool=None)
        async with httpx2.AsyncClient(
            verify=outbound.tls(), follow_redirects=True, timeout=timeout, limits=limits
        ) as http:
            try:
                async with asyncio.TaskGroup() as group:
                    for package, file in zip(packages, files, strict=True):
                        group.create_task(_download(http, package, file))
            except* Problem as problems:
                raise problems.exceptions[0] from None
        return files


def _needed(specs: Iterable[str], unseen: dict[str, Package]) -> list[Package]:
    needed = []
    for spec in specs:
        name = rattler.MatchSpec(spec).name.normalized
        if not name.startswith(LEFT_OUT) and (package := unseen.pop(name, None)):
            needed += [*_needed(package.depends, unseen), package]
    return needed


def _versions(packages: Iterable[Package]) -> Iterable[Version]:
    for written in {str(package.version) for package in packages}:
        try:
            yield Version(written)
        except InvalidVersion:
            continue


async def _download(http: httpx2.AsyncClient, package: Package, file: Path) -> None:
    digest = hashlib.sha256()
    try:
        async with http.stream("GET", package.url) as response:
            response.raise_for_status()
            with file.open("wb") as content:
                async for chunk in response.aiter_bytes(2**20):
                    digest.update(chunk)
                    await asyncio.to_thread(content.write, chunk)
    except httpx2.HTTPError as error:
        raise _not_reached(error) from error
    except OSError as error:
        raise Problem(f"Its download could not be saved: {error.strerror}.", "Make room on Aval's disk.") from error
    if digest.digest() != package.sha256:
        advice = "Try again. If a proxy alters downloads, name an `image` that has this version in aval.toml."
        raise Problem(f"The download of `{file.name}` does not match conda-forge's checksum.", advice)


async def _why_not_reached(error: GatewayError) -> Problem:
    """Rattler's errors do not tell a certificate from a proxy, so it is asked once more."""
    try:
        async with httpx2.AsyncClient(verify=outbound.tls(), follow_redirects=True, timeout=10) as http:
            (await http.head(f"{CHANNEL}/noarch/repodata.json")).raise_for_status()
    except httpx2.HTTPError as reason:
        return _not_reached(reason)
    return _not_reached(error)


def _not_reached(error: Exception) -> Problem:
    host = httpx2.URL(CHANNEL).host
    if isinstance(error, httpx2.HTTPStatusError):
        return Problem(f"The host {host} answered with status {error.response.status_code}.", REACH_IT)
    return outbound.problem_in(error, host) or Problem(f"The download from {host} failed.", REACH_IT)
