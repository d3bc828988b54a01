"""What a profile gives the ladder: its reading of the files, and the commands to run on them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from runners.config.settings import Project
from runners.evidence.report import Check, Status
from runners.repos.files import Delta
from runners.wording import in_words, some
from runners.workspace.environment import Recipe

NAMES = {1: "parse", 2: "consistency", 3: "lint", 4: "install", 5: "test"}


@dataclass
class Verdict:
    """One check, and what it adds to the report."""

    level: int
    status: Status
    detail: str
    output: str = ""
    repair: str = ""
    lift: str = ""
    """What would make it pass."""
    not_checked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)
    failing_otherwise: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    name: str = ""
    left_out: str = ""
    """How it is listed under "Not checked", if not by its name."""
    unparsed: list[str] = field(default_factory=list)
    """Program source that has no parser, and is all that keeps this from passing."""

    def check(self) -> Check:
        name = self.name or NAMES[self.level]
        return Check(name=name, status=self.status, detail=self.detail, output=self.output, repair=self.repair)


@dataclass(frozen=True)
class Step:
    """A command that a level needs to pass."""

    level: int
    command: str
    label: str = ""
    """How people are told of it, if not by the command itself."""
    toolchain: str = ""
    script: str = ""
    """What the command runs in turn, where that is known."""
    is_configured: bool = False
    folder: str = ""
    """Of the nested project that it is for."""
    entry: str = ""
    """The shell lines that lead into its project's folder and tools."""
    builds: str = ""
    """A pattern for the files that it compiles, and so has to parse."""

    def __str__(self) -> str:
        name = self.label or f"`{self.command}`"
        return f"{name} in {self.folder}" if self.folder else name


@dataclass(frozen=True, kw_only=True)
class Plan(Recipe):
    steps: list[Step]
    base_settings: Mapping[int, Mapping[str, bytes | None]] = field(default_factory=dict)
    """By level: the files that put back the settings which the change altered. None removes a file."""
    notes: list[str] = field(default_factory=list)
    is_all_new: bool = False
    """Whether the base holds nothing for the steps to run on."""
    why_no_step: str = ""
    """For a level without one, if not because no command was found."""


@dataclass(frozen=True)
class Gap:
    """Changed files that the commands of some levels do not reach."""

    levels: Sequence[int]
    paths: Sequence[str]
    why: str
    ends_the_badge: bool
    lift: str = ""
    """What would close it, if not a configured command."""
    repair: str = ""

    def __str__(self) -> str:
        return self._name if self.lift else f"{self._name} (set `checks` in aval.toml)"

    @property
    def _name(self) -> str:
        return f"{in_words(NAMES[level] for level in self.levels)} of {some(self.paths, 3)}"

    def verdict(self) -> Verdict:
        lift = f"set {in_words(f'`checks.{NAMES[level]}`' for level in self.levels)} for the project in aval.toml"
        level, lift = min(self.levels), self.lift or lift
        return Verdict(level, "not_checked", self.why, "", self.repair, lift, name=self._name, left_out=str(self))


class Profile(Protocol):
    async def read(self, delta: Delta, up_to: int) -> list[Verdict]:
        """The levels that need no container."""

    async def plan(self, project: Project, delta: Delta) -> Plan:
        """The commands for the other levels."""

    async def gaps(self, steps: Sequence[Step], delta: Delta, tests_run: Collection[str]) -> list[Gap]:
        """What the steps left out, given the names of the tests that they ran."""
