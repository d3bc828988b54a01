"""A pull request's news. What people and CI wrote is shown literally, so that it can neither ping nor pose as Aval."""

from urllib.parse import urlsplit

from handlers.cards import blocks as b
from handlers.cards.blocks import Drawn, File
from handlers.cards.context import CardContext, requester
from handlers.cards.markdown import markdown
from runners.triggers import news
from runners.wording import counted, some
from storage.models import Follow, Json

MAX_SHOWN = 5
ROOM = 6000
"""For the texts of one card together."""
MAX_LOG_LINES = 20
RIGHTS = {
    True: "",
    False: "⚠️ By people without write access to the repository. Read it before you hand it to the coder.",
    None: "The host does not tell this token whether they have write access.",
}


async def card(context: CardContext) -> Drawn:
    details = context.card.details
    follow = await context.session.get_one(Follow, details["follow"])
    view = b.link_button("View pull request", follow.address)
    if details["about"] == "remark":
        return Drawn(b.escape(b.cut(details["text"], 200)), [markdown(details["text"], 2500), *b.actions(view)])
    heading = f"{_heading(details)} · {b.mention(await requester(context.session, context.thread))}"
    body, file = ([_conflict(details)], None) if details["about"] == "conflict" else _items(details, follow)
    if by := details.get("addressed_by"):
        ways_on = [b.context(f"{b.mention(by)} handed this to the coder."), *b.actions(view)]
    elif details["needs_work"]:
        ways_on = b.actions(b.button("Address it", "address", str(context.card.id), "primary"), view)
    else:
        ways_on = b.actions(view)
    return Drawn(heading, [b.section(heading), *body, *ways_on], file)


def _heading(details: Json) -> str:
    match details["about"]:
        case "comments":
            return f"💬 *{counted(details['count'], 'comment')} on the pull request*"
        case "checks":
            return f"❌ *{counted(details['count'], 'check')} failed* on `{b.escape(details['commit'][:7])}`"
    return "🔀 *The pull request has a conflict*"


def _conflict(details: Json) -> Json:
    paths = [b.visible(path) for path in details["paths"][:10]]
    more = f" and {details['count'] - len(paths):,} more" if details["count"] > len(paths) else ""
    where = [
        b.span("With "),
        b.span(b.cut(details["target"], 200), code=True),
        b.span(f", in {some(paths, 10)}{more}."),
    ]
    advice = "Address it merges that branch in, as a version to approve."
    if not details["needs_work"]:
        advice = "This thread works from another branch, so merge that one in by hand."
    return b.rich(b.lines([where, [b.span(advice)]]))


def _items(details: Json, follow: Follow) -> tuple[list[Json], File | None]:
    """With a file of all that the coder would get, if the card has no room for it."""
    items, is_log = details["items"], details["about"] == "checks"
    shown = items[:MAX_SHOWN]
    is_whole = len(shown) == details["count"]
    blocks = []
    for item in shown:
        whole, room = b.visible(item["text"]), min(ROOM // len(shown), 2500)
        text = _end_of(whole, room) if is_log else b.within(whole, room)
        is_whole = is_whole and text == whole
        quoted = b.code(text) if is_log else b.paragraph(b.span(text), kind="quote")
        blocks.append(b.rich(_title(item, follow), *([quoted] if text else [])))
    blocks += b.footer(RIGHTS[details.get("may_write", True)], "" if is_whole else "More is attached above.")
    name = details["about"]
    return blocks, None if is_whole else File(f"{name}.txt", name.capitalize(), news.whole(details).encode(), "text")


def _title(item: Json, follow: Follow) -> Json:
    """Anyone's service can post a check, so a link that leaves the forge says where it goes."""
    spans = [b.span(b.within(item["title"], 120), bold=True), b.span(f" {b.within(item['remark'], 200)} ")]
    if item["address"]:
        host = urlsplit(item["address"]).hostname
        label = "Open" if host == urlsplit(follow.address).hostname else f"Open at {host}"
        spans.append({"type": "link", "url": item["address"], "text": b.cut(label, 80)})
    return b.paragraph(*spans)


def _end_of(log: str, room: int) -> str:
    end = "\n".join(log.split("\n")[-MAX_LOG_LINES:])
    return b.within(end[::-1], room)[::-1]
