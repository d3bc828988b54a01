"""The version of a language that a project asks for, and which release is taken for it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

FOLDER = "/opt/aval"
OLDEST_PYTHON = Version("3.8")
"""Aval's own programs in the container need it."""
EVERY_NODE_IS_LTS_FROM = 27


@dataclass(frozen=True)
class Toolchain:
    """What one project of the repository asks for."""

    language: str
    """Python, Node, Go or Rust."""
    versions: tuple[str, ...] = ("",)
    """A version will do if it fits any of these, which are written as pip's. There is none for PyPy, say."""
    pin: str = ""
    """The very release that is wanted. The nearest of `versions` stands in for one that cannot be had."""
    file: str = ""
    written: str = ""
    """What the file says."""

    @property
    def folder(self) -> str:
        wanted = hashlib.sha256(repr((self.versions, self.pin)).encode()).hexdigest()[:12]
        return f"{FOLDER}/{self.language.lower()}-for-{wanted}"

    @property
    def bin(self) -> str:
        """In the container. It holds the programs if they were fetched, and else does not exist."""
        return f"{self.folder}/bin"

    def allows(self, version: Version) -> bool:
        if version.is_prerelease or (self.language == "Python" and version < OLDEST_PYTHON):
            return False
        return any(version in SpecifierSet(each) for each in self.versions)

    def is_met_by(self, version: Version | None) -> bool:
        return version is not None and self.allows(version) and (not self.pin or version == Version(self.pin))

    def is_within(self, other: "Toolchain") -> bool:
        """Whether all that will do for this one will do for the other, going by the ends of each series."""
        if self.pin or other.pin or not self.versions:
            return bool(self.pin) and other.is_met_by(Version(self.pin))
        first = {"Python": "3.", "Node": ""}.get(self.language, "1.")
        ends = (Version(f"{first}{series}.{end}") for series in range(150) for end in (0, 99))
        return all(other.allows(version) for version in ends if self.allows(version))

    def choice(self, offered: Iterable[Version], in_image: Version | None) -> Version | None:
        """For Python and Node the series nearest above the image's, since each drops something. Else the newest."""
        fitting = sorted(filter(self.allows, offered), reverse=True)
        if not fitting:
            return None
        if self.pin:
            return min(fitting, key=lambda version: abs(version.micro - Version(self.pin).micro))
        if self.language in ("Go", "Rust") or not in_image:
            return fitting[0]
        if self.language == "Node":
            fitting = [version for version in fitting if _is_lts(version)] or fitting
        not_older = [version for version in fitting if self._series(version) >= self._series(in_image)]
        return min(not_older, key=self._series, default=fitting[0])

    def _series(self, version: Version) -> tuple[int, ...]:
        return version.release[: 1 if self.language == "Node" else 2]


def _is_lts(node: Version) -> bool:
    return node.major % 2 == 0 or node.major >= EVERY_NODE_IS_LTS_FROM
