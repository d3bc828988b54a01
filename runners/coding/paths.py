"""Which files a changeset may touch. A path is a power, because the commit is made with a write token."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from runners.coding import damage, module_paths, names
from runners.coding.module_paths import ONLY_MODULE_CODE
from runners.config.settings import Project
from runners.repos import lfs
from runners.repos.files import Files, folders_of
from runners.repos.lfs import LFS_POINTER
from runners.repos.mirror import EXECUTABLE, SUBMODULE, SYMLINK, Item, Mirror
from runners.teams.masking import PLACEHOLDER, Masker
from runners.wording import first_few
from runners.workspace.checkout import MAX_FILE_BYTES, Change


def spec(patterns: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns.split())


# All in lower case, as paths are when they are matched against these.
CI_FILES = spec("""
    .github/workflows/ .github/actions/ .gitlab-ci.yml .gitlab/ci/ .gitea/workflows/ .forgejo/workflows/ .circleci/
    .buildkite/ .woodpecker* .drone.yml .travis.yml .ci/ /ci/ /action.yml /action.yaml jenkinsfile* *.jenkinsfile
    *.gitlab-ci.yml azure-pipelines* bitbucket-pipelines.yml appveyor.yml buildspec*.yml buildspec*.yaml
    cloudbuild*.yml cloudbuild*.yaml codemagic.yaml bitrise.yml dangerfile*
""")
HOOK_FILES = spec(".husky/ .githooks/ githooks/ git-hooks/ .pre-commit-config.yaml lefthook*.yml lefthook*.yaml")
HARMLESS_HIDDEN = spec("""
    .gitignore .gitkeep .keep .editorconfig .dockerignore .npmignore .eslintignore .prettierignore .env.example
    .env.sample .flake8 .pylintrc .ruff.toml .isort.cfg .coveragerc .prettierrc .prettierrc.json .eslintrc.json
    .python-version .nvmrc .node-version .mailmap
""")
BUILD_FILES = spec("""
    makefile gnumakefile *.mk justfile dockerfile* *.dockerfile containerfile compose*.y*ml docker-compose*.y*ml
    setup.py setup.cfg pyproject.toml requirements*.txt constraints*.txt tox.ini noxfile.py pipfile package.json
    package-lock.json pnpm-lock.yaml *.lock go.mod go.sum cargo.toml build.rs pom.xml *.gradle *.gradle.kts
    cmakelists.txt *.csproj *.fsproj *.props *.targets gemfile rakefile composer.json *.tf netlify.toml vercel.json
""")
SCRIPTS = spec("*.sh *.bash *.zsh *.ps1 *.bat *.cmd")
PATH_COST = 200
"""Judging a path takes as long as reading so many bytes."""
WRITES_A_MASK = f"it would write the placeholder {PLACEHOLDER} over a real value"
GIT_FOLDER = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Refused:
    path: str
    reason: str


class PathPolicy:
    def __init__(
        self,
        project: Project,
        masker: Masker,
        attached_images: Collection[bytes] = (),
        odoo: bool = False,
        base: Files | None = None,
    ) -> None:
        self._odoo, self._base = odoo, base
        self._known: Collection[str] = base.items if base else ()
        self._allowed = GitIgnoreSpec.from_lines(project.allow_paths)
        self._denied = GitIgnoreSpec.from_lines(pattern.lower() for pattern in project.deny_paths)
        self._masker, self._attached_images = masker, attached_images

    def refusal_of_path(self, path: str) -> str | None:
        parts, lower = path.split("/"), path.lower()
        if {"", ".", ".."} & set(parts):
            return "it is outside the repository"
        if "\\" in path or any(unicodedata.category(character) in ("Cc", "Cf") for character in path):
            return "its name holds a backslash or an invisible character"
        if any(GIT_FOLDER.fullmatch(part) for part in parts):
            return "it belongs to git itself"
        if self._denied.match_file(lower):
            return "the project's deny_paths covers it"
        if self._allowed.match_file(path):
            return None
        if CI_FILES.match_file(lower):
            return "CI files run with the repository's secrets"
        if HOOK_FILES.match_file(lower):
            return "hooks run on developers' machines"
        if parts[-1].upper() == "CODEOWNERS":
            return "CODEOWNERS decides who must review"
        hidden_file = parts[-1].startswith(".") and not HARMLESS_HIDDEN.match_file(parts[-1].lower())
        if hidden_file or any(part.startswith(".") for part in parts[:-1]):
            return "hidden paths often configure tools that run code"
        if not self._odoo:
            return None
        # Such as wizard/setup.py, also where the repository is itself the module.
        is_module_code = lower.endswith(".py") and module_paths.USUAL_PLACE.fullmatch(f"root/{path}")
        if not is_module_code and (BUILD_FILES.match_file(lower) or SCRIPTS.match_file(lower)):
            return ONLY_MODULE_CODE
        return module_paths.refusal_of_name(path)

    def refused_paths(self, paths: Collection[str]) -> set[str]:
        return set(filter(self.refusal_of_path, paths))

    def needs_a_module(self, path: str) -> bool:
        return self._odoo and not self._allowed.match_file(path)

    def refusal(self, change: Change, old: Change | None, moved: Collection[bytes] = ()) -> str | None:
        """Why this change may not be made to `old`, the file as it was. `moved` is content that only changes place."""
        versions = [version for version in (change, old) if version]
        if reason := self.refusal_of_path(change.path):
            return reason
        if any(version.mode == SUBMODULE for version in versions):
            return "it is a submodule or a nested repository"
        if change.too_large:
            return f"it is larger than {MAX_FILE_BYTES // 10**6} MB"
        before = old.content if old else change.content if change.content in moved else b""
        if change.mode and before.startswith(LFS_POINTER) and change.content != before:
            return "it is stored in Git LFS, and Aval only has its pointer"
        if change.content.count(PLACEHOLDER.encode()) > before.count(PLACEHOLDER.encode()):
            return WRITES_A_MASK
        if reason := damage.refusal(before, change.content):
            return reason
        if self._allowed.match_file(change.path):
            return None
        if any(version.mode == SYMLINK for version in versions):
            return "it is a symbolic link"
        if self._odoo and change.content not in moved and module_paths.becomes_script(change, old):
            return ONLY_MODULE_CODE
        deciding = change.content if change.mode else before
        if b"\0" in deciding and deciding not in self._attached_images and deciding not in moved:
            return "it is a binary file, which nobody can review in a diff"
        if b"\0" in before and b"\0" not in deciding:
            return "it replaces a binary or UTF-16 file, which no diff shows, and allow_paths does not cover it"
        if (secrets := self._secrets(change.content)) and secrets - self._secrets(before):
            return "it adds what looks like a secret"
        return None

    def refusal_of_new_name(self, path: str, beside: Collection[str]) -> str | None:
        """For a write tool. `beside` is what the workspace has in the folders on the way to the path."""
        allowed = [path] if self._allowed.match_file(path) else []
        return None if path in self._known else names.refusals([path], beside, (), allowed).get(path)

    async def refusal_of_new_file(self, change: Change) -> str | None:
        """What only the base can tell a write tool. `screen` refuses the same when the work is collected."""
        if not (base := self._base):
            return None
        if folders_of([change.path]).intersection(base.items.submodules):
            return "it is inside a submodule, which is another repository"
        return (await _meant_for_lfs([change], base.mirror, base.tree)).get(change.path)

    async def screen(self, changes: Sequence[Change], mirror: Mirror, on: str) -> tuple[list[Change], list[Refused]]:
        """Parts changes to the tree `on` into those that may be made and those that may not."""
        items = await mirror.items(on)
        old = await _versions(mirror, {change.path: items[change.path] for change in changes if change.path in items})
        deleted = {old[change.path].content for change in changes if not change.mode and change.path in old}
        moved = deleted & {change.content for change in changes if change.path not in old}
        reasons = {change.path: self.refusal(change, old.get(change.path), moved) for change in changes}
        reasons |= self._outside_modules([change for change in changes if not reasons[change.path]], items)
        filled = {path for path, version in old.items() if version.content}  # LFS keeps no pointer for an empty file
        reasons |= await _meant_for_lfs([c for c in changes if not (c.path in filled or reasons[c.path])], mirror, on)
        # A deletion that is refused leaves a name taken, which can refuse another file.
        while True:
            reasons |= self._unusable_names([change for change in changes if not reasons[change.path]], items)
            if not (not_moved := _moved_to_refused_places(changes, old, reasons)):
                break
            reasons |= not_moved
        reasons |= _in_the_way([change for change in changes if not reasons[change.path]], items)
        refused = [Refused(path, reason) for path, reason in reasons.items() if reason]
        return [change for change in changes if not reasons[change.path]], refused

    def refusals_by_path(self, changes: Sequence[Change], before: Collection[str]) -> dict[str, str]:
        """What can be refused without the files' content. `before` is the paths that the changes are made to."""
        by_name = {change.path: reason for change in changes if (reason := self.refusal_of_path(change.path))}
        return self._unusable_names(changes, before) | self._outside_modules(changes, before) | by_name

    def _unusable_names(self, changes: Sequence[Change], before: Collection[str]) -> dict[str, str]:
        added = [change.path for change in changes if change.mode and change.path not in before]
        staying = set(before) - {change.path for change in changes if not change.mode}
        allowed = list(filter(self._allowed.match_file, added))
        return names.refusals(added, staying, [*self._known, *before], allowed)

    def _outside_modules(self, changes: Sequence[Change], before: Collection[str]) -> dict[str, str]:
        outside = module_paths.outside_modules(changes, before) if self._odoo else {}
        return {path: reason for path, reason in outside.items() if self.needs_a_module(path)}

    def _secrets(self, content: bytes) -> set[str]:
        return set(self._masker.secrets_in(content.decode(errors="replace")))


def refused_in_words(project: Project) -> str:
    """What `refusal_of_path` holds for every profile, for the coder to know beforehand."""
    denied = f" So are changes to: {first_few(project.deny_paths, 30)}." if project.deny_paths else ""
    allowed = f" Allowed otherwise: {first_few(project.allow_paths, 30)}." if project.allow_paths else ""
    return (
        "Changes to CI files, git hooks, CODEOWNERS, hidden paths (but for .gitignore and the like), links, submodules "
        f"and binary files are refused.{denied}{allowed}"
    )


def deserves_a_look(path: str, mode: str | None, content: bytes) -> str | None:
    """What to point out on the card about a file that is accepted."""
    if b"\0" in content:
        return "binary"
    if re.search("[\u202a-\u202e\u2066-\u2069]", content.decode(errors="replace")):
        return "holds invisible characters that reorder text"
    if BUILD_FILES.match_file(path.lower()):
        return "build file"
    if mode == EXECUTABLE or content.startswith(b"#!") or SCRIPTS.match_file(path.lower()):
        return "script"
    return "symbolic link" if mode == SYMLINK else None


async def _meant_for_lfs(added: Sequence[Change], mirror: Mirror, on: str) -> dict[str, str]:
    raw = [c.path for c in added if c.content and c.mode != SYMLINK and not c.content.startswith(LFS_POINTER)]
    reason = "the repository keeps such files in Git LFS, to which Aval cannot upload"
    return dict.fromkeys(await lfs.tracked(mirror, on, raw), reason)


def _moved_to_refused_places(
    changes: Sequence[Change], old: Mapping[str, Change], reasons: Mapping[str, str | None]
) -> dict[str, str]:
    """Such a file must not just vanish."""
    turned_away = {change.content: change.path for change in changes if reasons[change.path] and change.content}
    deleted = [change.path for change in changes if not change.mode and change.path in old and not reasons[change.path]]
    places = {path: turned_away.get(old[path].content) for path in deleted}
    # A file that is too large is not collected, so any large one may have been its source.
    unread = next((change.path for change in changes if change.too_large and change.path not in old), None)
    places |= {path: unread for path in deleted if len(old[path].content) > MAX_FILE_BYTES}
    return {path: f"it was moved to {place}, which is refused" for path, place in places.items() if place}


def _in_the_way(changes: Sequence[Change], before: Collection[str]) -> dict[str, str]:
    """Git would silently drop a file that stands where a new folder must go, and the other way round."""
    staying = set(before) - {change.path for change in changes if not change.mode}
    written = {change.path for change in changes if change.mode}
    folders, files = folders_of(staying), staying | written
    clashing = [path for path in written if path in folders or folders_of([path]) & files]
    return dict.fromkeys(clashing, "it would replace a file or folder that has to stay")


async def _versions(mirror: Mirror, items: Mapping[str, Item]) -> dict[str, Change]:
    contents = await mirror.read({item.oid for item in items.values() if item.mode != SUBMODULE})
    return {path: Change(path, item.mode, contents.get(item.oid, b"")) for path, item in items.items()}
