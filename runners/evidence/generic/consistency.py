"""Level 2: no conflict marker, no reference to a project module that is missing, and in prose no broken link."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from runners.evidence.generic import links
from runners.evidence.generic.detection import DEPENDENCY_FILES
from runners.evidence.generic.nesting import FIXTURES
from runners.evidence.generic.parsing import SOURCE
from runners.evidence.generic.prose import is_only_prose
from runners.evidence.generic.references import Modules, references
from runners.evidence.grammars import is_javascript, is_python, suffix_of
from runners.evidence.profile import Verdict
from runners.evidence.report import CONSISTENT
from runners.repos.files import Delta, Files
from runners.wording import some

# Not `=======`, which also underlines headings.
MARKER = re.compile(rb"^(?:<{7}|>{7})(?: .*|\r?)$", re.MULTILINE)


async def check(delta: Delta) -> Verdict:
    # A file that the change left alone can only be broken by a removal, and then it names what was removed.
    gone = {part.partition(".")[0] for path in delta.removed for part in PurePosixPath(path).parts[-2:]}
    if "index" in gone:
        gone |= {"'.", '".'}
    was = {path: path for path in await delta.new.containing(gone) if _has_imports(path)} | delta.written
    new, old = await delta.new.read(was), await delta.old.read(was.values())
    before = {path: old.get(old_path, b"") for path, old_path in was.items()}
    modules = await _modules(delta.old), await _modules(delta.new)

    findings = [*conflict_markers(new, before), *_dangling(new, before, was, *modules)]
    others = sorted({suffix_of(path) for path in delta.touched if not _has_imports(path)} & SOURCE)
    not_checked = [f"references between {some(others)} files, other than by building them"] if others else []
    broken_links = await links.broken(delta, *modules)
    detail, notes = "no conflict marker or missing module", []
    if is_only_prose(delta):
        detail = "no conflict marker or broken link"
        findings += broken_links
    elif broken_links:  # no reason to doubt the code beside them
        notes.append(f"Broken links: {some(broken_links, 3)}.")
    if findings:
        listing = "\n".join(findings)
        return Verdict(CONSISTENT, "failed", some(findings, 3), listing, listing, "mend these", not_checked, notes)
    return Verdict(CONSISTENT, "passed", detail, not_checked=not_checked, notes=notes)


def _has_imports(path: str) -> bool:
    return is_python(path) or is_javascript(path)


async def _modules(files: Files) -> Modules:
    packages = await files.read(path for path in files.items if path.endswith("__init__.py"))
    manifests = await files.read(DEPENDENCY_FILES.match_files(files.items))
    words = set(re.findall(r"\w+", b" ".join(manifests.values()).decode(errors="replace").lower()))
    ignores = {}
    for path, content in (await files.read(path for path in files.items if path.endswith(".gitignore"))).items():
        try:
            ignores[path.removesuffix(".gitignore")] = GitIgnoreSpec.from_lines(content.decode().splitlines())
        except ValueError:
            continue
    return Modules(files, packages, words, ignores)


def conflict_markers(new: Mapping[str, bytes], before: Mapping[str, bytes]) -> Iterator[str]:
    for path, content in new.items():
        found = [] if b"\0" in content or FIXTURES.search(path) else list(MARKER.finditer(content))
        if len(found) > len(MARKER.findall(before[path])):
            line = content.count(b"\n", 0, found[0].start()) + 1
            yield f"{path}:{line}: conflict marker"


def _dangling(
    new: Mapping[str, bytes], before: Mapping[str, bytes], was: Mapping[str, str], old: Modules, now: Modules
) -> Iterator[str]:
    for path, content in new.items():
        if not _has_imports(path) or FIXTURES.search(path):
            continue
        for reference, line in references(path, content).items():
            here = now.find(path, reference)
            if here == "present":
                continue
            there = old.find(was[path], reference)
            if there == "present" and here != "built":
                yield f"{path}:{line}: {reference} is no longer there"
            elif here == "missing" and reference not in references(path, before[path]):
                yield f"{path}:{line}: {reference} does not exist"
