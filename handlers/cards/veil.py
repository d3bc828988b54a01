"""Keeps the repository's own secrets out of the channel, in a changeset's diffs and downloads alike."""

import io
import itertools
from collections.abc import Iterable

from runners.teams.masking import PLACEHOLDER, Masker


class Veil:
    """Masks all but what the change itself brings in, since nothing is approved unseen."""

    def __init__(self, diff: bytes, masker: Masker) -> None:
        """`diff` is the changeset's, against its base."""
        self._masker = masker
        self._spared = self._new_lines_like_secrets(_lines(diff))

    def over_diff(self, diff: bytes) -> bytes:
        """Each line's mark is taken off first, or it would hide a secret of several lines from the masker."""
        shown = []
        for mark, run in itertools.groupby(_lines(diff), lambda line: line[0]):
            lines = [line[1:] for line in run]
            text = self._mask_unless_spared(lines) if mark == "+" else self._mask("".join(lines))
            shown += [mark + line for line in io.StringIO(text, newline="\n")]
        return "".join(shown).encode(errors="surrogateescape")

    def over_file(self, content: bytes) -> bytes:
        if b"\0" in content:
            return content
        return self._mask_unless_spared(_lines(content)).encode(errors="surrogateescape")

    def _mask_unless_spared(self, lines: Iterable[str]) -> str:
        runs = itertools.groupby(lines, lambda line: line.strip() in self._spared)
        return "".join("".join(run) if is_spared else self._mask("".join(run)) for is_spared, run in runs)

    def _mask(self, text: str) -> str:
        return self._masker.mask(text, source_code=True)

    def _new_lines_like_secrets(self, diff: list[str]) -> set[str]:
        """The added lines that the masker would touch, but for those that repeat a secret of the old lines."""
        added = [line[1:] for line in diff if line.startswith("+")]
        if not (new := self._hidden_in("".join(added))):
            return set()
        old = self._hidden_in("".join(line[1:] for line in diff if line.startswith(("-", " "))))
        in_one_line = {line.strip() for line in added if (hidden := self._hidden_in(line)) and not hidden & old}
        in_several = {line.strip() for value in new - old if "\n" in value for line in value.splitlines()}
        return (in_one_line | in_several) - {""}

    def _hidden_in(self, text: str) -> set[str]:
        """What the masker takes out of the text."""
        first, *others = self._mask(text).split(PLACEHOLDER)
        hidden = set()
        start = len(first)
        for number, kept in enumerate(others, 1):
            end = len(text) - len(kept) if number == len(others) else text.find(kept, start + 1)
            hidden.add(text[start:end])
            start = end + len(kept)
        return hidden


def _lines(content: bytes) -> list[str]:
    return list(io.StringIO(content.decode(errors="surrogateescape"), newline="\n"))
