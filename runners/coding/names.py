"""New names that macOS or Windows cannot check out. Those that a repository already has stay usable."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable

from runners.repos.files import folders_of

DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|com[1-9¹²³]|lpt[0-9¹²³]) *(\..*)?", re.IGNORECASE)
FORBIDDEN = re.compile(r'[<>:"|?*]')
NOT_UTF8 = re.compile("[\udc80-\udcff]")


def refusals(
    added: Collection[str], staying: Iterable[str], known: Iterable[str], allowed: Collection[str] = ()
) -> dict[str, str]:
    """The reason for each added path that cannot stand beside those that stay. `known` is the base's paths.

    Those that are `allowed` may have any name, but none that clashes.
    """
    if not added:
        return {}
    old = with_folders(known)
    taken = with_folders(staying)
    spared = old | with_folders(allowed)
    spellings = {_folded(path): path for path in taken}

    def refusal(path: str) -> str | None:
        if path in taken:
            return None
        twin = spellings.get(_folded(path))
        if twin and not {path, twin} <= old:
            return f"macOS or Windows would take {path} and {twin} for the same name"
        reason = None if path in spared else _refusal_of_name(posixpath.basename(path))
        return reason and f"{reason}, and the project's allow_paths does not cover it"

    found = {}
    for path in sorted(added, key=lambda path: (path not in old, path)):
        steps = sorted(with_folders([path]))
        if reason := next(filter(None, map(refusal, steps)), None):
            found[path] = reason
        else:
            taken.update(steps)
            spellings.update({_folded(step): step for step in steps})
    return found


def with_folders(paths: Iterable[str]) -> set[str]:
    files = set(paths)
    return files | folders_of(files)


def _folded(path: str) -> str:
    """Both systems ignore case, and macOS also how an accent is composed."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).casefold())


def _refusal_of_name(name: str) -> str | None:
    if DEVICE.fullmatch(name):
        return f"Windows keeps the name {name} for a device"
    if found := FORBIDDEN.search(name):
        return f"Windows allows no {found[0]} in a name"
    if name.endswith((".", " ")):
        return "Windows allows no name that ends in a dot or a space"
    return "macOS allows no name that is not UTF-8" if NOT_UTF8.search(name) else None
