"""What goes out in place of a card, or of its file, that cannot be drawn or sent.

Its buttons are kept only where all of it can be read: in the message, or page by page behind Read.
"""

import itertools
import re
from xml.sax.saxutils import unescape

from handlers.cards import blocks as b
from handlers.cards import essentials
from handlers.cards.blocks import Drawn, File
from handlers.cards.context import CardContext, requester
from runners.wording import sendable
from storage import blobs
from storage.models import Card, Json, Thread

ROOM = 2500
GO_ON = "Reply here to ask for it again."


async def draw(context: CardContext) -> Drawn:
    """A renderer for any kind of card."""
    who = await requester(context.session, context.thread)
    text, buttons = await essentials.of(context)
    if not text:
        return apology(context.card, who)
    heading = f"{_not_drawn(context.card, who)}, so it is plain text."
    body, readable = _text_blocks(context.thread, text)
    return Drawn(heading, [b.section(heading), *body, *b.actions(*buttons)], readable=readable)


def apology(card: Card, who: str) -> Drawn:
    text = f"{_not_drawn(card, who)}. Its log says why. {GO_ON}"
    return Drawn(text, [b.section(text)])


def simplified(thread: Thread, drawn: Drawn) -> Drawn:
    """The card's heading and buttons, with all between them as text."""
    heading = [block for block in drawn.blocks[:1] if block["type"] == "section"]
    buttons = [block for block in drawn.blocks if block["type"] == "actions"]
    body, readable = _text_blocks(thread, drawn.readable.decode() or _words(drawn.blocks[len(heading) :]))
    remark = b.footer("Slack refused this card as it was drawn, so it is plain text.")
    return Drawn(drawn.text, [*heading, *body, *remark, *buttons], readable=readable)


def bare(drawn: Drawn, who: str) -> Drawn:
    """No blocks at all."""
    start = b.cut(b.escape(_words(drawn.blocks).replace("```", "'''")), ROOM)
    return Drawn(f"⚠️ {b.mention(who)} Slack refused this card and its buttons. {GO_ON}\n```\n{start}\n```")


def for_file(thread: Thread, file: File, reason: str, who: str) -> Drawn:
    heading = f"⚠️ {b.mention(who)} Aval could not attach a file."
    about = b.rich(b.paragraph(b.span(b.cut(file.title, 200), bold=True), *b.with_code(f": {reason}")))
    if file.syntax is None and b"\0" in file.content:  # a picture or an archive
        return Drawn(heading, [b.section(heading), about])
    read = b.actions(_read_button(thread.id, blobs.key_of(file.content)))
    return Drawn(heading, [b.section(heading), about, *read], readable=file.content)


def only_its_start(thread_id: str, blob: str) -> Json:
    return b.section("This is only its start.") | {"accessory": _read_button(thread_id, blob)}


def _not_drawn(card: Card, who: str) -> str:
    return f"⚠️ {b.mention(who)} Aval could not draw this card ({card.kind.replace('_', ' ')})"


def _read_button(thread_id: str, blob: str) -> Json:
    return b.button("Read it all", "read", f"{thread_id} {blob} 0")


def _text_blocks(thread: Thread, text: str) -> tuple[list[Json], bytes]:
    """And the whole text, if they hold only its start."""
    start = b.within(text, ROOM)
    if start == text:
        return [b.rich(b.code(text))], b""
    whole = sendable(text).encode()
    return [b.rich(b.code(start)), only_its_start(thread.id, blobs.key_of(whole))], whole


def _words(nodes: list[Json], between: str = "\n") -> str:
    return between.join(filter(None, map(_words_of, nodes)))


def _words_of(node: Json) -> str:
    match node["type"]:
        case "text":
            return f"~~{node['text']}~~" if node.get("style", {}).get("strike") else str(node["text"])
        case "link":
            return str(node["url"])
        case "mrkdwn" | "plain_text":
            return unescape(re.sub(r"<!date[^<>|]*\|([^<>]*)>", r"\1", node["text"]))
        case "section":
            return _words_of(node["text"])
        case "rich_text":
            return _words(node["elements"])
        case "rich_text_list":
            marks = (f"{n}." if "offset" in node else "•" for n in itertools.count(node.get("offset", 0) + 1))
            return "\n".join(f"{mark} {_words_of(item)}" for mark, item in zip(marks, node["elements"], strict=False))
    return _words(node.get("elements", []), between="")
