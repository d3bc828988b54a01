"""What the `odoo` profile adds to the path policy: only a module's own files may change."""

import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from runners.evidence.odoo.modules import MANIFEST, folder_of, module_folders
from runners.repos.mirror import EXECUTABLE
from runners.workspace.checkout import Change

EXTENSIONS = re.compile(
    r"\.(py|xml|csv|sql|pot?|js|json|s?css|sass|less|html|rst|md|txt|xsd|xslt?|svg|png|jpe?g|gif|webp"
    r"|eml|ics|vcf|tsv|edi|ofx|qif|sta|zpl|jinja2?|j2)"  # plain text that modules read, as fixtures or templates
)
TOOL_SETTINGS = re.compile(r"conftest\.py|.+\.config\.js", re.IGNORECASE)
USUAL_PLACE = re.compile(
    r"(.+/)?\w+/(__init__\.py|__manifest__\.py|hooks\.py|README\.(rst|md)"
    r"|(controllers|data|demo|i18n|migrations|models|readme|reports?|security|static|tests|views|wizards?)/.+)"
)
OUTSIDE = f"it is not inside an Odoo module (a folder with a {MANIFEST}); see `allow_paths` or `profile`"
ONLY_MODULE_CODE = "build files and scripts run outside Odoo, and an Odoo project takes only module files"


def refusal_of_name(path: str) -> str | None:
    if TOOL_SETTINGS.fullmatch(posixpath.basename(path)):
        return ONLY_MODULE_CODE
    if posixpath.basename(path).startswith("."):
        return "a module has no hidden files"
    suffix = PurePosixPath(path).suffix.lower()
    if not EXTENSIONS.fullmatch(suffix):
        return f"{suffix} is not a known extension of a module's files" if suffix else "it has no extension"
    return None


def becomes_script(change: Change, old: Change | None) -> bool:
    """Real modules hold files that are executable by accident. Those can still be edited."""

    def marks(version: Change | None) -> set[str]:
        found = version and {"mode": version.mode == EXECUTABLE, "#!": version.content.startswith(b"#!")}
        return {mark for mark, is_there in (found or {}).items() if is_there}

    return bool(marks(change) - marks(old))


def refusal_of_place(path: str, manifests: Iterable[str]) -> str | None:
    """While a coder works, a new module's files can come before its manifest."""
    if folder := folder_of(path, _folders(set(manifests))):
        return _refusal_inside(folder, path)
    return None if USUAL_PLACE.fullmatch(path) else OUTSIDE


def outside_modules(changes: Collection[Change], before: Collection[str]) -> dict[str, str]:
    """The reason for each change that lies outside the modules. `before` is the paths that they are made to."""
    old = _folders(before)
    removed = {change.path for change in changes if not change.mode}
    added = module_folders(change.path for change in changes if change.mode) - old
    # A manifest dropped into `scripts/` must not make those scripts a module's files.
    taken = {str(folder) for path in before for folder in PurePosixPath(path).parents} if added else set()
    remaining = {folder for folder in old if str(PurePosixPath(folder, MANIFEST)) not in removed}

    def reason(change: Change) -> str | None:
        if folder := folder_of(change.path, remaining if change.mode else old):
            return _refusal_inside(folder, change.path)
        if not (folder := folder_of(change.path, added)):
            return OUTSIDE
        if folder in taken:
            return f"{folder} already holds other files, and a new module needs a folder of its own"
        return _refusal_of_new_name(posixpath.basename(folder)) or _refusal_inside(folder, change.path)

    return {change.path: found for change in changes if (found := reason(change))}


def _folders(paths: Collection[str]) -> set[str]:
    """The modules' folders, with the root if the repository is itself a module."""
    return module_folders(paths) | ({"."} if MANIFEST in paths else set())


def _refusal_inside(folder: str, path: str) -> str | None:
    return ONLY_MODULE_CODE if str(PurePosixPath(path).relative_to(folder)).lower().startswith("scripts/") else None


def _refusal_of_new_name(name: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z0-9_]+", name):
        return "a module's name can only have letters, digits and underscores"
    return "a module's name cannot begin with a digit, as Python could not import it" if name[0].isdigit() else None
