"""Slack's text markup: what it does to typed text, and whom a message notifies."""

import re
from collections.abc import Mapping

from bot.playground.slack.blocks import Json, nodes

Names = Mapping[str, str]
"""Display names of people and channels, by id."""

BROADCASTS = ("here", "channel", "everyone")
TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
BARE_BROADCAST = re.compile(r"(?<![\w@])@(?:here|channel|everyone)\b")
# Slack links whatever ends in a top-level domain, and many of those are file extensions too.
DOMAINS = "com|org|net|edu|gov|io|dev|app|ai|co|me|de|fr|es|uk|us|py|sh|md|rs|pl|cc|so|zip"
TYPED = re.compile(
    rf"""(?P<url>\bhttps?://[^\s<>|`"]*[^\s<>|`"'.,;:!?)\]])
    |(?P<email>(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+)
    |(?P<host>(?<![\w./@-])(?:[a-z0-9][a-z0-9-]*\.)+(?:{DOMAINS})(?![\w-]|\.\w)(?::\d+)?(?:/[\w./-]*[\w/])?)
    |(?P<name>(?<![\w@\#])[@\#][\w-]+)
    |[&<>]""",
    re.VERBOSE | re.IGNORECASE,
)


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def mark_up(typed: str, names: Names) -> str:
    """What an app receives when a person types `typed`."""
    tokens = {f"@{word}": f"<!{word}>" for word in BROADCASTS}
    for id, name in names.items():
        if id.startswith(("U", "W")):
            tokens[f"@{name.lower()}"] = f"<@{id}>"
        else:
            tokens[f"#{name.lower()}"] = f"<#{id}|{name}>"

    def replace(match: re.Match[str]) -> str:
        text = escape(match[0])
        forms = {
            "url": f"<{text}>",
            "email": f"<mailto:{text}|{text}>",
            "host": f"<http://{text}|{text}>",
            "name": tokens.get(text.lower(), text),
        }
        return forms.get(match.lastgroup or "", text)

    return TYPED.sub(replace, typed)


def as_rich_text(text: str) -> list[Json]:
    """The blocks that Slack's client sends along with a person's marked-up text."""
    spans: list[Json] = []
    position = 0
    for token in TOKEN.finditer(text):
        spans += [{"type": "text", "text": unescape(text[position : token.start()])}, token_span(token)]
        position = token.end()
    spans.append({"type": "text", "text": unescape(text[position:])})
    section = {"type": "rich_text_section", "elements": [span for span in spans if span.get("text") != ""]}
    return [{"type": "rich_text", "block_id": "typed", "elements": [section]}]


def pinged(text: str, blocks: list[Json]) -> list[str]:
    """Whom a message notifies: ids of people and groups, and `channel` for any broadcast."""
    spans = [token_span(token) for token in TOKEN.finditer(text)]
    for node in nodes(blocks):
        if node.get("type") != "mrkdwn":
            spans.append(node)
            continue
        spans += map(token_span, TOKEN.finditer(node["text"]))
        if not node.get("verbatim") and BARE_BROADCAST.search(node["text"]):
            spans.append({"type": "broadcast"})
    mentions = (span for span in spans if span.get("type") in ("user", "usergroup", "broadcast"))
    return list(dict.fromkeys(span.get("user_id") or span.get("usergroup_id") or "channel" for span in mentions))


def token_span(token: re.Match[str]) -> Json:
    target, label = unescape(token[1]), unescape(token[2] or "")
    if target.startswith("@"):
        return {"type": "user", "user_id": target[1:]}
    if target.startswith("#"):
        return {"type": "channel", "channel_id": target[1:]}
    if target.startswith("!subteam^"):
        return {"type": "usergroup", "usergroup_id": target.partition("^")[2]}
    if target.startswith("!") and target[1:] in BROADCASTS:
        return {"type": "broadcast", "range": target[1:]}
    if target.startswith("!"):
        return {"type": "text", "text": label}
    return {"type": "link", "url": target} | ({"text": label} if label else {})
