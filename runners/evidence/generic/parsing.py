"""Level 1: each changed file parses in its language."""

import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass

from runners.evidence.generic.detection import DEPENDENCY_FILES
from runners.evidence.generic.nesting import FIXTURES
from runners.evidence.generic.parsers import Invalid, Parser, Unsure, parser_for
from runners.evidence.generic.prose import is_only_prose, is_prose
from runners.evidence.grammars import GRAMMARS, suffix_of
from runners.evidence.profile import Verdict
from runners.evidence.report import PARSES
from runners.repos.files import Delta
from runners.repos.lfs import LFS_POINTER
from runners.wording import counted, some

MAX_BYTES = 5_000_000
# Program source that is left unread ends the badge. Prose, data and templates do not: they have no syntax to fail.
SOURCE = {*GRAMMARS, ".sh", ".bash"} | set(
    re.findall(
        r"\.\w+",
        """.astro .clj .coffee .dart .elm .erl .ex .exs .f90 .fs .groovy .hs .jl .kt .kts .less .lua .m .ml .mm .nim
        .pl .pm .proto .ps1 .pyx .r .sass .scala .scss .sol .sql .svelte .swift .tf .vb .vue .zig .zsh""",
    )
)
TEMPLATE_FOLDER = re.compile(r"(^|/)templates?/|\{\{")
PLACEHOLDER = re.compile(rb"\{\{|\{%|<%")
OWN_TEMPLATE_LINE = re.compile(rb"^\s*(\{\{.*\}\}|\{%.*%\}|<%.*%>)\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Reading:
    error: str = ""
    unread: str = ""
    """Why there is no verdict on the file."""
    ends_the_badge: bool = False


class Rules:
    """What another profile may judge differently."""

    def parser_for(self, path: str, content: bytes) -> Parser | None:
        return parser_for(path, content)

    def must_be_read(self, path: str) -> bool:
        return suffix_of(path) in SOURCE and not FIXTURES.search(path)

    def excuse(self, path: str, content: bytes) -> str:
        """Why the file need not parse, if there is a reason."""
        if FIXTURES.search(path):
            return "test data, which may be invalid on purpose"
        return "a template" if _is_template(path, content) else ""

    def matters_unparsed(self, delta: Delta) -> bool:
        """Removed source and changed dependencies leave nothing to parse, but the higher levels do test them."""
        removes_source = any(suffix_of(path) in SOURCE for path in delta.removed)
        return removes_source or any(DEPENDENCY_FILES.match_file(path) for path in delta.touched)


GENERIC = Rules()


async def check(delta: Delta, rules: Rules = GENERIC) -> Verdict:
    new, old = await delta.new.read(delta.written), await delta.old.read(delta.written.values())
    readings = {path: _read(rules, path, new.get(path), old.get(was)) for path, was in delta.written.items()}
    errors = [reading.error for reading in readings.values() if reading.error]
    parsed = [path for path, reading in readings.items() if reading == Reading()]
    unread = defaultdict(list)
    for path, reading in readings.items():
        if reading.unread and not is_prose(path):
            unread[reading.unread].append(path)
    not_checked = [f"the syntax of {some(paths, 3)} ({why})" for why, paths in unread.items()]

    if errors:
        listing = "\n".join(errors)
        return Verdict(PARSES, "failed", some(errors, 3), listing, listing, "mend the syntax", not_checked)
    if source := [path for path, reading in readings.items() if reading.ends_the_badge]:
        detail = f"Aval cannot parse {some(source, 3)}"
        return Verdict(PARSES, "not_checked", detail, not_checked=not_checked, unparsed=source)
    if is_only_prose(delta):
        return Verdict(PARSES, "passed", "only prose changed")
    # Prose that parses says nothing of the template or the data beside it.
    if all(map(is_prose, parsed)) and not (rules.matters_unparsed(delta) or unread.get(ALREADY_BROKEN)):
        return Verdict(PARSES, "not_checked", "no changed file has a parser", not_checked=not_checked)
    return Verdict(PARSES, "passed", f"{counted(len(parsed), 'file')} parsed", not_checked=not_checked)


ALREADY_BROKEN = "the base's version does not parse either"


def _read(rules: Rules, path: str, content: bytes | None, before: bytes | None) -> Reading:
    if content is None or content.startswith(LFS_POINTER):
        return Reading(unread="a link or pointer")
    try:
        error = _error(rules, path, content)
    except Unsure as why:
        return Reading(unread=str(why), ends_the_badge=rules.must_be_read(path))
    if not error:
        return Reading()
    if (excuse := rules.excuse(path, content)) and not _parses(rules, path, before):
        return Reading(unread=excuse)
    if before is not None and _is_old(rules, path, before, error, content):
        return Reading(unread=ALREADY_BROKEN)
    return Reading(error=f"{path}:{error.line}: {error.message}")


def _error(rules: Rules, path: str, content: bytes) -> Invalid | None:
    if not (parser := rules.parser_for(path, content)):
        raise Unsure("no parser")
    try:
        if len(content) > MAX_BYTES:
            raise Unsure("too large")
        parser(path, content)
    except Invalid as error:
        return error
    except (RecursionError, MemoryError, subprocess.TimeoutExpired):
        raise Unsure("too intricate for the parser") from None
    return None


def _parses(rules: Rules, path: str, content: bytes | None) -> bool:
    try:
        return content is not None and not _error(rules, path, content)
    except Unsure:
        return False


def _is_template(path: str, content: bytes) -> bool:
    if TEMPLATE_FOLDER.search(path):
        return bool(PLACEHOLDER.search(content))
    return suffix_of(path) not in SOURCE and bool(OWN_TEMPLATE_LINE.search(content))


def _is_old(rules: Rules, path: str, before: bytes, error: Invalid, content: bytes) -> bool:
    """Whether the base's version stops the parser with the same words, on a line that reads the same."""
    try:
        old = _error(rules, path, before)
    except Unsure:
        return False
    return old is not None and _place(old, before) == _place(error, content)


def _place(error: Invalid, content: bytes) -> tuple[str, list[bytes]]:
    return re.sub(r"\d+", "", error.message), content.splitlines()[error.line - 1 : error.line]
