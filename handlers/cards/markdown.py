"""Markdown, as models write it, to rich_text. A link always shows its real address."""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from handlers.cards.blocks import code, paragraph, rich, size, span
from storage.models import Json

PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
MAX_INDENT = 4


def markdown(text: str, room: int = 6000) -> Json:
    return fitted(text, room)[0]


def fitted(text: str, room: int) -> tuple[Json, bool]:
    """A block of at most this size, and whether it holds the whole text."""
    length = min(len(text), room)
    while True:
        source = text if length == len(text) else f"{text[:length]}…"
        block = rich(*(_joined(list(_parts(SyntaxTreeNode(PARSER.parse(source)), source))) or [paragraph()]))
        if size(block) <= room:
            return block, length == len(text)
        length = length * 4 // 5


def _parts(parent: SyntaxTreeNode, source: str, depth: int = 0) -> Iterator[Json]:
    for node in parent.children:
        match node.type:
            case "paragraph":
                yield paragraph(*_spans(node))
            case "heading":
                yield paragraph(*_spans(node, bold=True))
            case "fence" | "code_block":
                yield code(node.content.rstrip("\n"))
            case "table" if node.map:
                yield code("\n".join(source.split("\n")[slice(*node.map)]))
            case "blockquote":
                for part in _joined(list(_parts(node, source, depth))):
                    yield part | {"type": "rich_text_quote"} if part["type"] == "rich_text_section" else part
            case "bullet_list" | "ordered_list":
                yield from _list(node, source, depth)


def _list(node: SyntaxTreeNode, source: str, depth: int) -> Iterator[Json]:
    """Slack's lists hold only lines, so code or a nested list ends one, and the next goes on counting."""
    current: Json | None = None
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1)) - 1):
        parts = _joined(list(_parts(item, source, depth + 1)))
        first = parts.pop(0) if parts and parts[0]["type"] == "rich_text_section" else paragraph()
        if current is None:
            current = {"type": "rich_text_list", "style": node.type.removesuffix("_list"), "elements": []}
            current |= {"indent": min(depth, MAX_INDENT)} if depth else {}
            current |= {"offset": number} if number > 0 and node.type == "ordered_list" else {}
        current["elements"].append(first)
        if parts:
            yield current
            yield from parts
            current = None
    if current:
        yield current


def _spans(parent: SyntaxTreeNode, **style: bool) -> Iterator[Json]:
    for node in parent.children:
        match node.type:
            case "text":
                yield span(node.content, **style)
            case "code_inline":
                yield span(node.content, **style, code=True)
            case "softbreak" | "hardbreak":
                yield span("\n")
            case "link" | "image":
                yield from _link(node, style)
            case _:
                yield from _spans(node, **style | ({STYLES[node.type]: True} if node.type in STYLES else {}))


def _link(node: SyntaxTreeNode, style: dict[str, bool]) -> Iterator[Json]:
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    shown = {"type": "link", "url": address} if address.startswith(("https://", "http://")) else span(address)
    label = list(_spans(node, **style))
    yield from [shown] if [each.get("text") for each in label] == [address] else [*label, span(" ("), shown, span(")")]


def _joined(parts: list[Json]) -> list[Json]:
    """Slack puts no space between neighbouring sections, so they become one, with blank lines in it."""
    joined: list[Json] = []
    for part in parts:
        if joined and joined[-1]["type"] == part["type"] == "rich_text_section":
            joined[-1]["elements"] += [span("\n\n"), *part["elements"]]
        else:
            joined.append(part)
    return joined
