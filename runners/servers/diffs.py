"""The diff of a file on a server, with its secrets masked."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from runners.editing import common_ends
from runners.teams.masking import PLACEHOLDER, Masker

CONTEXT = 3
MOST_PAIRS = 3000**2
"""Comparing takes time by the square. Past this, all from the first change to the last is shown as replaced."""
NO_NEWLINE = "\\ No newline at end of file"
INERT = re.compile(r"[\w+/=.@%:~^*-]*")

Change = tuple[str, int, int, int, int]
Veil = Callable[[str], str]


def diff(before: bytes, after: bytes, masker: Masker, is_new_text: bool = True, path: str = "") -> str:
    """Lines are compared before they are masked, so a changed secret shows as a change."""
    texts = [content.decode("utf-8-sig", errors="replace").replace("\0", "␀") for content in (before, after)]
    if b"\r\n" in before:
        texts = [text.replace("\r\n", "\n") for text in texts]
    old, new = map(_lines, texts)
    veil_old, veil_new = (_veil(text, path, masker) for text in texts)
    if is_new_text:
        veil_new = _without_hidden_code(veil_old, veil_new, texts, path, masker)
    shown = []
    for hunk in _hunks(old, new):
        first, last = hunk[0], hunk[-1]
        shown.append(f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@")
        for kind, old_start, old_end, new_start, new_end in hunk:
            shown += [(" " if kind == "equal" else "-") + veil_old(line) for line in old[old_start:old_end]]
            shown += [f"+{veil_new(line)}" for line in new[new_start:new_end] if kind != "equal"]
    return "\n".join(shown)


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    return [*whole, f"{rest}\n{NO_NEWLINE}"] if rest else whole


def _hunks(old: list[str], new: list[str]) -> Iterator[Sequence[Change]]:
    head, tail = (max(count - CONTEXT, 0) for count in common_ends(old, new))
    old = old[head : len(old) - tail]
    new = new[head : len(new) - tail]
    if len(old) * len(new) > MOST_PAIRS:
        yield [("replace", head, head + len(old), head, head + len(new))]
        return
    for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT):
        yield [(kind, a + head, b + head, c + head, d + head) for kind, a, b, c, d in hunk]


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _veil(text: str, path: str, masker: Masker) -> Veil:
    """A line may be a secret only among its neighbours, so each is looked up in the masked whole."""
    pairs = zip(text.split("\n"), masker.mask_by_line(text, command=path), strict=True)
    hidden = {line: masked for line, masked in pairs if masked != line}

    def veiled(line: str) -> str:
        line, *no_newline = line.split("\n")
        return "\n".join([hidden.get(line, line), *no_newline])

    return veiled


def _without_hidden_code(veil_old: Veil, veil_new: Veil, texts: list[str], path: str, masker: Masker) -> Veil:
    """In a new line, a mask could hide a command from the approver. Then only the file's own secrets are masked.

    The lines around it are the model's to choose, so they count only where they make it a part of a private key.
    """
    old_text, new_text = texts
    old_lines = set(old_text.split("\n"))
    old_secrets = _parts(masker.hidden_in(old_text, command=path))
    key_lines = _parts(masker.secrets_in(new_text))

    def veiled(line: str) -> str:
        bare = line.partition("\n")[0]
        if bare in old_lines:
            return veil_old(line)
        if veil_new(line) == line:
            return line
        if bare.strip() in key_lines and INERT.fullmatch(bare.strip()):
            return veil_new(line)
        if (hidden := masker.hidden_in(line)) and all(map(INERT.fullmatch, hidden)):
            return masker.mask(line)
        for secret in sorted((each for each in old_secrets if each in line), key=len, reverse=True):
            line = line.replace(secret, PLACEHOLDER)
        return masker.mask_the_sure(line)

    return veiled


def _parts(secrets: Iterable[str]) -> set[str]:
    return {part.strip() for secret in secrets for part in secret.splitlines()} - {""}
