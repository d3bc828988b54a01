"""Hides secrets in output before Slack, the model or the database sees it. Best effort."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from runners import heavy
from runners.teams.masking.assignments import PLACEHOLDER as PLACEHOLDER
from runners.teams.masking.assignments import is_reference, secret_spans

SHORTEST_VALUE = 6  # a shorter configured value would blank out ordinary words

_KEY_BEGIN = r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
_KEY_END = r"-----END [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
_KEY_BODY = r"(?:\s|\\[rn]|[\w-]+: [^\n]*)*+[A-Za-z0-9+/]{20}(?:[A-Za-z0-9+/=\s]|\\[rn])*+"
# Either half may be missing, as after `head` or `tail`.
_PRIVATE_KEY = rf"{_KEY_BEGIN}{_KEY_BODY}(?:{_KEY_END})?|^(?:[A-Za-z0-9+/=]{{1,80}}+\r?\n){{1,60}}+{_KEY_END}"
_TOKENS = (
    r"sk-(?:ant|proj)-[\w-]{20,}",
    r"sk-[A-Za-z0-9]{40,}",
    r"[sr]k_live_[A-Za-z0-9]{20,}",
    r"xox[abeprs]-\d[\w-]{15,}",
    r"xapp-\d[\w-]{15,}",
    r"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/\w{20,}",
    r"gh[pousr]_[A-Za-z0-9]{30,}",
    r"github_pat_\w{40,}",
    r"gl(?:pat|dt|rt)-[\w-]{20,}",
    r"(?:AKIA|ASIA)(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}\b",
    r"AIza[\w-]{35}",
    r"(?:npm|hf)_[A-Za-z0-9]{34,}",
    r"pypi-AgE[\w-]{50,}",
    r"SG\.[\w-]{22}\.[\w-]{43}",
    r"eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,}",
)
_UNMISTAKABLE = re.compile(rf"{_PRIVATE_KEY}|(?<![\w-])(?:{'|'.join(_TOKENS)})", re.MULTILINE)

_NO_PORT = r"(?!\d{2,5}[/?,'])"
_HOST = r"(?=[\w.:,%${}<>()\[\]-]{0,200}+(?:[/?#\s\"'`;\\]|$))"
_IN_CONTEXT = re.compile(
    rf"://[^\s/:\[]{{0,100}}+:{_NO_PORT}(?P<url>[^\s/\"]{{3,200}})@{_HOST}"
    rf"|://[^\s/:@\[]{{0,100}}+:{_NO_PORT}(?P<url_with_slash>[^\s\"]{{3,200}}?)@{_HOST}"
    r"|(?i:authorization: *(?:bearer|basic|token) +)(?P<header>[\w.~+/=-]{8,})"
    r"|:(?P<hash>\$(?:1|2[aby]|5|6|y|apr1)\$[\w./$]{20,})"
)
_NOT_CODE = re.compile(
    r"(?i)\.(conf|cnf|cfg|ini|env|properties|ya?ml|log)(\.(?!(py|[cm]?[jt]s|rb|php)$)\w+)?$|(^|/)(\.\w+rc|credentials)$"
)


class Masker:
    def __init__(self, values: Iterable[str] = ()) -> None:
        # Line by line too, since a tool may print one line of a value, or indent it.
        parts = {part.strip() for value in values for part in (value, *value.splitlines())}
        self._values = sorted((part for part in parts if len(part) >= SHORTEST_VALUE), key=len, reverse=True)

    def mask(self, text: str, *, source_code: bool = False, command: str = "") -> str:
        """In source code, `token = other_name` is an expression; in a server's output it is a secret.

        `command` is what printed the text, or the path that it was read from.
        """
        for value in self._values:
            text = text.replace(value, PLACEHOLDER)
        text = _UNMISTAKABLE.sub(_hide_whole, text)
        text = _IN_CONTEXT.sub(_hide_value, text)
        return _hide_assigned(text, source_code)

    async def masked(self, text: str, *, source_code: bool = False, command: str = "") -> str:
        """As `mask`, for text of any length: a long one is masked off the event loop."""
        return await heavy.run(partial(self.mask, source_code=source_code, command=command), text, size=len(text))

    async def masked_so_far(self, text: str, *, command: str = "") -> str:
        """For output that still grows. Give all that has come, and cut what you show from the result.

        The unfinished last line is held back, since it may end in half a secret.
        """
        return await self.masked(text[: text.rfind("\n") + 1], command=command)

    async def mask_file(self, source: Path, target: Path, *, command: str = "") -> None:
        """Writes a masked copy of a file of any size, off the event loop. Bytes that are not UTF-8 are kept."""
        await heavy.run(self._mask_file, source, target, command)

    def _mask_file(self, source: Path, target: Path, command: str) -> None:
        text = source.read_bytes().decode(errors="surrogateescape")
        target.write_bytes(self.mask(text, command=command).encode(errors="surrogateescape"))

    def mask_the_sure(self, text: str) -> str:
        """For text that must stay usable as it is, such as a patch: no guess is made."""
        for secret in set(self.secrets_in(text)):
            text = text.replace(secret, PLACEHOLDER)
        return text

    def hidden_in(self, text: str, *, source_code: bool = False) -> set[str]:
        """What `mask` would take out."""
        in_context = (found[str(found.lastgroup)] for found in _IN_CONTEXT.finditer(text))
        assigned = (text[start:end] for start, end in secret_spans(text, source_code))
        return {*self.secrets_in(text), *assigned, *(value for value in in_context if not is_reference(value))}

    def secrets_in(self, text: str) -> Iterator[str]:
        """Only what is surely a secret: enough to refuse a file for."""
        yield from (value for value in self._values if value in text)
        yield from (found[0] for found in _UNMISTAKABLE.finditer(text))


def is_code(path: str) -> bool:
    """False for settings and logs, where a bare word after `password =` is the password."""
    return not _NOT_CODE.search(path)


def _hide_whole(found: re.Match[str]) -> str:
    return PLACEHOLDER + found[0][len(found[0].rstrip()) :]


def _hide_value(found: re.Match[str]) -> str:
    assert found.lastgroup
    if is_reference(found[found.lastgroup]):
        return found[0]
    start, end = found.span(found.lastgroup)
    return found.string[found.start() : start] + PLACEHOLDER + found.string[end : found.end()]


def _hide_assigned(text: str, source_code: bool) -> str:
    kept = []
    at = 0
    for start, end in secret_spans(text, source_code):
        kept.append(text[at:start])
        at = end
    return PLACEHOLDER.join([*kept, text[at:]])
