"""The diff of a file on a server, with its secrets masked."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from runners.editing import common_ends
from runners.teams.masking import PLACEHOLDER, Masker, names
from runners.teams.masking.lines import Span
from runners.teams.masking.values import WINDOW, is_key_like

CONTEXT = 3
MOST_PAIRS = 3000**2
"""Comparing takes time by the square. Past this, all from the first change to the last is shown as replaced."""
NO_NEWLINE = "\\ No newline at end of file"
INERT = re.compile(r"[\w+/=.@%:~^*-]*")
ENCODED = re.compile(r"[\w+/-]++=*+")
# Where a word is a value and cannot be a program. After `name= `, a shell would run it.
BEFORE_A_VALUE = re.compile(
    r"""(?:\n[ \t#;-]*+["']?(?P<setting>[\w.-]++)["']?(?:[ \t]++=>?|:|(?=[ \t]))[ \t]*+"""
    r"""|(?<![\w.-])(?P<variable>[\w.-]++)(?:=|":)| --(?P<option>[\w-]++) |://[\w.@-]*+:| -p)["']?\Z"""
)

Change = tuple[str, int, int, int, int]
Veil = Callable[[str], str]


def diff(before: bytes, after: bytes, masker: Masker, is_new_text: bool = True, path: str = "") -> str:
    """Lines are compared before they are masked, so a changed secret shows as a change."""
    texts = [content.decode("utf-8-sig", errors="replace").replace("\0", "␀") for content in (before, after)]
    if b"\r\n" in before:
        texts = [text.replace("\r\n", "\n") for text in texts]
    old, new = map(_lines, texts)
    veil_old = _veil(texts[0], masker.mask_by_line(texts[0], command=path))
    if is_new_text:
        veil_new = _without_hidden_code(veil_old, texts, path, masker)
    else:
        veil_new = _veil(texts[1], masker.mask_by_line(texts[1], command=path))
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


def _veil(text: str, masked_lines: list[str]) -> Veil:
    """A line may be a secret only among its neighbours, so each is looked up in the masked whole."""
    pairs = zip(text.split("\n"), masked_lines, strict=True)
    hidden = {line: masked for line, masked in pairs if masked != line}

    def veiled(line: str) -> str:
        line, *no_newline = line.split("\n")
        return "\n".join([hidden.get(line, line), *no_newline])

    return veiled


def _without_hidden_code(veil_old: Veil, texts: list[str], path: str, masker: Masker) -> Veil:
    """In a new line, a mask could hide a command from the approver. Then only the file's own secrets are masked."""
    old_text, new_text = texts
    old_lines = set(old_text.split("\n"))
    old_secrets = _parts(masker.hidden_in(old_text, command=path))
    sure_secrets = _parts(masker.secrets_in(new_text))

    def cover(text: str, span: Span) -> str:
        start, end = span
        value = text[start:end].strip()
        is_like_a_program = value.islower() or "/" in value
        is_encoded = is_key_like(value.lstrip("/")) or (value in sure_secrets and not is_like_a_program)
        if (is_encoded and ENCODED.fullmatch(value)) or (INERT.fullmatch(value) and _is_a_value(text, start)):
            return PLACEHOLDER
        shown = text[start:end]
        for secret in sorted((each for each in old_secrets if each in shown), key=len, reverse=True):
            shown = shown.replace(secret, PLACEHOLDER)
        return masker.mask_the_sure(shown)

    veil_new = _veil(new_text, masker.mask_by_line(new_text, command=path, cover=cover))
    return lambda line: veil_old(line) if line.partition("\n")[0] in old_lines else veil_new(line)


def _is_a_value(text: str, start: int) -> bool:
    """Only its own line counts, since the lines around it are the model's to choose."""
    before = text[start - WINDOW : start] if start > WINDOW else "\n" + text[:start]
    found = BEFORE_A_VALUE.search(before)
    return bool(found and (not found.lastgroup or names.is_secret(found[found.lastgroup])))


def _parts(secrets: Iterable[str]) -> set[str]:
    return {part.strip() for secret in secrets for part in secret.splitlines()} - {""}
