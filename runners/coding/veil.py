"""Keeps the repository's own secrets out of the channel, in a changeset's diffs and downloads alike."""

import io
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from runners import heavy
from runners.repos.files import Files
from runners.teams.masking import PLACEHOLDER, Masker, is_code

NOTHING = "(?!)"


class Veil:
    """Masks all but what the change itself brings in, since nothing is approved unseen."""

    def __init__(self, diff: bytes, repeated: Iterable[str], masker: Masker) -> None:
        """`diff` is the changeset's, against its base. `repeated` is what `repeated_secrets` found for it.

        Nothing is read until it is used, which is work for `heavy.run`.
        """
        self._diff = diff
        self._repeated = set(repeated)
        self._masker = masker
        self.size = len(diff)

    @cached_property
    def _added(self) -> set[str]:
        added = (line.strip() for _, mark, lines in _runs(self._diff) if mark == "+" for line in lines)
        return set(filter(None, added))

    @cached_property
    def _old_secret(self) -> re.Pattern[str]:
        # A removed value may have its name in the lines around it.
        old_lines: dict[str, list[str]] = defaultdict(list)
        for path, mark, lines in _runs(self._diff):
            if mark != "+":
                old_lines[path] += lines
        old_texts = ((path, "".join(lines)) for path, lines in old_lines.items())
        secrets = self._repeated | _hidden_in(old_texts, self._masker)
        parts = {line.strip() for secret in secrets for line in secret.splitlines() if line.strip()}
        return re.compile("|".join(map(re.escape, sorted(parts, key=len, reverse=True))) or NOTHING)

    def over_diff(self, diff: bytes) -> bytes:
        """Each line's mark is taken off first, or it would hide a secret of several lines from the masker."""
        shown = []
        for path, mark, lines in _runs(diff):
            text = self._over_lines(path, lines) if mark == "+" else self._over_old(path, "".join(lines))
            shown += [mark + line for line in io.StringIO(text, newline="\n")]
        return "".join(shown).encode(errors="surrogateescape")

    def over_file(self, path: str, content: bytes) -> bytes:
        if b"\0" in content:
            return content
        return self._over_lines(path, _lines(content)).encode(errors="surrogateescape")

    def _over_lines(self, path: str, lines: list[str]) -> str:
        shown = []
        for is_added, run in itertools.groupby(lines, lambda line: line.strip() in self._added):
            if is_added:
                shown += [self._over_added(path, line) for line in run]
            else:
                shown.append(self._over_old(path, "".join(run)))
        return "".join(shown)

    def _over_old(self, path: str, text: str) -> str:
        pieces = self._masker.mask(text, source_code=is_code(path)).split(PLACEHOLDER)
        return PLACEHOLDER.join(self._without_old_secrets(piece, set()) for piece in pieces)

    def _over_added(self, path: str, line: str) -> str:
        if not self._old_secret.search(line):
            return line
        return self._without_old_secrets(line, self._masker.hidden_in(line, source_code=is_code(path)))

    def _without_old_secrets(self, text: str, used_as_secrets: set[str]) -> str:
        """A password such as `admin` is also a word, so it goes only where it stands as a secret."""

        def hide(found: re.Match[str]) -> str:
            return PLACEHOLDER if found[0] in used_as_secrets or _is_no_word(found[0]) else found[0]

        return self._old_secret.sub(hide, text)


async def repeated_secrets(diff: bytes, base: Files, masker: Masker) -> list[str]:
    """The base's secrets that the change writes again, as a copy of a file does. The diff alone cannot tell."""
    if not base.items or not (added := await heavy.run(_hidden_in_added_lines, diff, masker, size=len(diff))):
        return []
    holders = await base.read(await base.containing(secret.splitlines()[0] for secret in added))
    texts = [(path, content.decode(errors="surrogateescape")) for path, content in holders.items()]
    return sorted(added & await heavy.run(_hidden_in, texts, masker))


def _hidden_in_added_lines(diff: bytes, masker: Masker) -> set[str]:
    added = [(path, "".join(lines)) for path, mark, lines in _runs(diff) if mark == "+"]
    return _hidden_in(added, masker)


def _hidden_in(texts: Iterable[tuple[str, str]], masker: Masker) -> set[str]:
    return {secret for path, text in texts for secret in masker.hidden_in(text, source_code=is_code(path))}


def _is_no_word(secret: str) -> bool:
    is_like_a_name = bool(re.fullmatch(r"[a-z_.-]+|[A-Z_]+|[A-Z][a-z]+|\d+", secret))
    return len(secret) >= 8 and not is_like_a_name


def _runs(diff: bytes) -> Iterator[tuple[str, str, list[str]]]:
    """Neighbouring lines with the same first character: the end of their file's path, that mark, and the rest."""
    path = ""
    for mark, run in itertools.groupby(_lines(diff), lambda line: line[0]):
        lines = list(run)
        for header in (line for line in lines if line.startswith("diff --git ")):
            path = header.rstrip('"\n').rpartition("/")[2]
        yield path, mark, [line[1:] for line in lines]


def _lines(content: bytes) -> list[str]:
    return list(io.StringIO(content.decode(errors="surrogateescape"), newline="\n"))
