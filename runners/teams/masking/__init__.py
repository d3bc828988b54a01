"""Hides secrets in output before Slack, the model or the database sees it. Best effort."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from runners import heavy
from runners.teams.masking.lines import Span
from runners.teams.masking.reading import Reader, settled
from runners.teams.masking.tokens import unmistakable
from runners.teams.masking.values import PLACEHOLDER as PLACEHOLDER

SHORTEST_VALUE = 6  # a shorter configured value would blank out ordinary words

_LINE = re.compile(r".+")
_NOT_CODE = re.compile(
    r"(?i)\.(conf|cnf|cfg|ini|env|properties|ya?ml|log)(\.(?!(py|[cm]?[jt]s|rb|php)$)\w+)?$|(^|/)(\.\w+rc|credentials)$"
)

Cover = Callable[[str, Span], str]
"""Gives what is shown in place of a secret, from the text and the secret's place in it."""


def _placeholder(text: str, span: Span) -> str:
    return PLACEHOLDER


class Masker:
    def __init__(self, values: Iterable[str] = ()) -> None:
        # Line by line too, since a tool may print one line of a value, or indent it.
        parts = {part.strip() for value in values for part in (value, *value.splitlines())}
        self._values = sorted((part for part in parts if len(part) >= SHORTEST_VALUE), key=len, reverse=True)

    def mask(self, text: str, *, source_code: bool = False, command: str = "") -> str:
        """In source code, `token = other_name` is an expression; in a server's output it is a secret.

        `command` is what printed the text, or the path that it was read from.
        """
        return _hide(text, Reader(self._values, source_code, command).secrets(text))

    async def masked(self, text: str, *, source_code: bool = False, command: str = "") -> str:
        """As `mask`, for text of any length: a long one is masked off the event loop."""
        return await heavy.run(partial(self.mask, source_code=source_code, command=command), text, size=len(text))

    async def masked_so_far(self, text: str, *, command: str = "") -> str:
        """For output that still grows. Give all that has come, and cut what you show from the result.

        The unfinished last line is held back, and so are lines that the next may show to be a secret.
        """
        return await self.masked(text[: settled(text)], command=command)

    def mask_by_line(self, text: str, *, command: str = "", cover: Cover = _placeholder) -> list[str]:
        """As `mask`, but a secret of several lines leaves a mask on each, so that the lines keep their numbers."""
        spans = Reader(self._values, command=command).secrets(text)
        parts = [part.span() for span in spans for part in _LINE.finditer(text, *span)]
        return _hide(text, parts, cover).split("\n")

    def mask_the_sure(self, text: str) -> str:
        """For text that must stay usable as it is, such as a patch: no guess is made."""
        for secret in set(self.secrets_in(text)):
            text = text.replace(secret, PLACEHOLDER)
        return text

    def hidden_in(self, text: str, *, source_code: bool = False, command: str = "") -> set[str]:
        """What `mask` would take out."""
        return {text[start:end] for start, end in Reader(self._values, source_code, command).secrets(text)}

    def secrets_in(self, text: str) -> Iterator[str]:
        """Only what is surely a secret: enough to refuse a file for."""
        yield from (value for value in self._values if value in text)
        yield from (text[start:end] for start, end in unmistakable(text))


def is_code(path: str) -> bool:
    """False for settings and logs, where a bare word after `password =` is the password."""
    return not _NOT_CODE.search(path)


def _hide(text: str, spans: list[Span], cover: Cover = _placeholder) -> str:
    shown = []
    at = 0
    for start, end in spans:
        shown += [text[at:start], cover(text, (start, end))]
        at = end
    return "".join([*shown, text[at:]])
