"""A line of output, apart from what `grep -n`, `cat -n`, `diff` or a log put before it."""

import re
from dataclasses import dataclass

Span = tuple[int, int]

_PART = r"[\w.@~+-]"
_EXTENSION = r"\.(?:conf|cfg|cnf|ini|env|ya?ml|json|txt|xml|properties|toml|log|secrets|php|sh|pem|key|tf|sql|csv)"
_IS_PATH = rf"(?={_PART}{{0,100}}+/|\.\w|{_PART}{{1,100}}?{_EXTENSION}[:-])"
_PATH = r"[\w.@~+/-]{1,250}"
_TIME = r"(?:[A-Z][a-z]{2} [ \d]\d |\d{4}-\d\d-\d\d[T ])\d\d:\d\d:\d\d[\d.,:+Z-]{0,20}+"
_PREFIXES = (
    rf"{_TIME} (?:\S{{1,100}}+ [^\s:]{{1,100}}+: |std(?:out|err) [FP] )?",  # the journal, syslog, docker logs -t
    r"[\w.-]{1,100}[-_]\d++ ++\| |\[pod/\S{1,200}+ ",  # docker compose logs, kubectl logs --prefix
    r"(?=[ \d]{6}\t) ++\d++\t|\d{1,7}+[:-]",  # cat -n, grep -n
    rf"(?P<numbered>(?=[./~A-Za-z]){_PATH}+):\d++:",  # grep -rn
    rf"{_IS_PATH}(?:(?P<context>{_PATH}?)-\d++-|(?P<path>{_PATH}+):(?!//))",  # grep -rn -A, grep -r
    rf"{_IS_PATH}(?P<plain_context>{_PATH}?(?:{_EXTENSION}|(?=- )))-",  # grep -r -A
)
# A diff's mark, indentation, and a list's dash
_MARGIN = r"(?:[<>](?= )|[ \t]++>(?=\t)|[+-](?!-)|-(?=- ))?[ \t]*+(?:-[ \t]++)*+"
_START = re.compile(rf"(?:{'|'.join(_PREFIXES)}){{0,3}}(?P<margin>{_MARGIN})")


@dataclass(slots=True)
class Line:
    """Positions count from the start of `text`, which holds the neighbouring lines too."""

    text: str
    start: int
    end: int
    content_at: int
    """After the prefix."""
    body_at: int
    """After the margin too."""
    body: str
    path: str
    """The file that grep found it in."""

    @classmethod
    def at(cls, text: str, start: int) -> "Line":
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
        found = _START.match(text, start, end)
        assert found  # it also matches nothing
        path = found["path"] or found["numbered"] or found["context"] or found["plain_context"] or ""
        return cls(text, start, end, found.start("margin"), found.end(), text[found.end() : end].rstrip(), path)

    @property
    def indent(self) -> int:
        return self.body_at - self.content_at

    @property
    def body_end(self) -> int:
        return self.body_at + len(self.body)

    @property
    def content(self) -> str:
        return self.text[self.content_at : self.end]

    @property
    def starts_item(self) -> bool:
        return self.text.endswith(("- ", "-   "), self.content_at, self.body_at)

    @property
    def is_gap(self) -> bool:
        """Whether it stands for the middle of a long output."""
        return self.body.startswith("[... ") and self.body.endswith(" ...]")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.body_at, self.body_end)

    def search(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        """In the prefix too, since data can look like one."""
        return list(pattern.finditer(self.text, self.start, self.body_end))

    def before(self) -> "Line":
        """An empty line, if there is none."""
        if not self.start:
            return Line.at("", 0)
        return Line.at(self.text, self.text.rfind("\n", 0, self.start - 1) + 1)

    def after(self) -> "Line":
        return Line.at(self.text, min(self.end + 1, len(self.text)))
