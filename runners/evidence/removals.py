"""What a change takes out of the project's code, as opposed to what it edits, renames or moves."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping

from runners.evidence import grammars
from runners.evidence.sources import Name, Source
from runners.evidence.weakening import is_test_file
from runners.repos.files import Delta


class Removals:
    def __init__(self, delta: Delta, old: Mapping[str, Source], new: Mapping[str, Source]) -> None:
        """`old` and `new` are the touched files."""
        before = _declared(old) | _modules(delta.old.items)
        after = _declared(new) | _modules(delta.new.items)
        self.kept = {name.text for name in _declared(old) & _declared(new)}
        self.vanished = {name.text for name in before} - {name.text for name in after}
        # A new name beside one that vanished may be the same code, renamed.
        grown = {name.owner for name in after - before}
        self._removed = {name for name in before - after if name.owner not in grown}
        self._remaining = {name.text for name in after}
        self._edited = {name for name, _ in _code(new) - _code(old)} & self.kept

    def in_doubt(self) -> set[str]:
        """The words that are gone unless an untouched file declares them too."""
        return {name.text.rstrip("=") for name in self._removed if name.text not in self._remaining}

    def spare(self, untouched: Mapping[str, Source]) -> None:
        self._remaining |= {name.text for name in _declared(untouched)}

    def tested_by(self, used: Collection[str]) -> str | None:
        """The removed name that a test was about. None if it also uses edited code, which may be broken."""
        spellings = {"", *map(_plain, used)}
        for name in sorted(self._removed):
            is_used = name.text in used and _plain(name.owner) in spellings
            if is_used and name.text not in self._remaining and not (self._edited - {name.owner}).intersection(used):
                return name.text
        return None


def _declared(files: Mapping[str, Source]) -> set[Name]:
    return {name for path, source in files.items() if not is_test_file(path) for name in source.declared}


def _code(files: Mapping[str, Source]) -> set[tuple[str, tuple[str, ...]]]:
    definitions = (each for path, source in files.items() if not is_test_file(path) for each in source.helpers)
    return {(each.name, (*each.scope, *each.tokens)) for each in definitions}


def _modules(paths: Iterable[str]) -> set[Name]:
    names = set()
    for path in paths:
        if grammars.suffix_of(path) in grammars.GRAMMARS and not is_test_file(path):
            folder, name = posixpath.split(posixpath.splitext(path)[0])
            names.add(Name(posixpath.basename(folder) if name in ("__init__", "index", "mod") else name))
    return names


def _plain(word: str) -> str:
    """A test may know the class `LibraryBook` as `library_book` or `library.book`."""
    return re.sub(r"[\W_]", "", word).lower()
