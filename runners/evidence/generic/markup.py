"""The links in Markdown, reStructuredText and AsciiDoc. What stands in code or in a comment is no link."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from runners.evidence.generic.prose import ASCIIDOC, MARKDOWN, RESTRUCTURED
from runners.evidence.grammars import suffix_of

MAX_BYTES = 2_000_000
HTML_LINK = re.compile(r"""<(?:a|img|source)\s[^<>]*?\b(?:href|src)=["']([^"'<>]+)["']""")
HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
RST_CODE = re.compile(
    r"^( *)(?:\.\. (?:code|code-block|sourcecode)::.*|\.\.(?: (?![_|\[]|\S+::).*)?|(?! |\.\. ).*::)\n(?:\1 .*\n|\n)*"
    r"|``[^`]+``",
    re.MULTILINE,
)
RST_LINK = re.compile(
    r"<([^<>\s]*[^<>\s_])>`_"
    r"|^ *\.\. _[^:\n]+: +([^\s`]*[^\s_])$"
    r"|^ *\.\. (?:\|[^|\n]+\| )?(?:image|figure|include|literalinclude):: +(\S+)$"
    r"|:(?:doc|download):`(?:[^`<]*<)?([^`<>\s]+)>?`",
    re.MULTILINE,
)
ASCIIDOC_CODE = re.compile(r"^(-{4,}|\.{4,}|/{4,}|`{3}).*\n(?:.*\n)*?\1$|^//.*|`[^`\n]+`", re.MULTILINE)
ASCIIDOC_LINK = re.compile(r"(?<![\w\\])(?:link:|xref:(?=[^\s\[]+\.adoc)|include::|image::?)([^\s\[]+)\[")


def links(path: str, content: bytes) -> dict[str, int]:
    """Each target, with its first line."""
    text = content[:MAX_BYTES].decode("utf-8-sig", errors="replace").replace("\r\n", "\n") + "\n"
    found: list[tuple[str, int]] = []
    if suffix_of(path) in MARKDOWN:
        found += _in_markdown(text)
    elif suffix_of(path) in RESTRUCTURED:
        found += _matches(RST_LINK, RST_CODE, text)
    elif suffix_of(path) in ASCIIDOC:
        found += _matches(ASCIIDOC_LINK, ASCIIDOC_CODE, text)
    return dict(reversed(found))


def _in_markdown(text: str) -> Iterator[tuple[str, int]]:
    for block in MarkdownIt().parse(text):
        line = block.map[0] + 1 if block.map else 1
        for token in block.children or [block]:
            if token.type in ("link_open", "image"):
                yield str(token.attrGet("href") or token.attrGet("src") or ""), line
            elif token.type in ("html_block", "html_inline"):
                for target, within in _matches(HTML_LINK, HTML_COMMENT, token.content):
                    yield target, line + within - 1
            elif token.type in ("softbreak", "hardbreak"):
                line += 1


def _matches(link: re.Pattern[str], code: re.Pattern[str], text: str) -> Iterator[tuple[str, int]]:
    text = code.sub(lambda found: "\n" * found[0].count("\n"), text)
    line, at = 1, 0
    for found in link.finditer(text):
        line, at = line + text.count("\n", at, found.start()), found.start()
        yield found[found.lastindex or 0], line
