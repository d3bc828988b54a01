"""The home tab. It is drawn when it is opened, and again on Refresh."""

import logging

from slack_bolt.async_app import AsyncApp

from handlers.cards import blocks as b
from handlers.chat import Chat
from handlers.interactions import Interaction, on_click
from handlers.panels import Panels
from handlers.slack_client import SLACK_ERRORS
from runners.teams import access
from runners.wording import counted
from storage.models import Json, Person, now

log = logging.getLogger(__name__)

MAX_TEAMS = 5
MAX_BLOCKS = 100
ROOM = 25_000
DIVIDER = {"type": "divider"}


def register(app: AsyncApp, chat: Chat) -> None:
    async def on_opened(event: Json) -> None:
        if event.get("tab") == "home":
            chat.later(_publish(chat, event["user"]))

    async def refresh(click: Interaction) -> None:
        chat.later(_publish(chat, click.user))

    async def more_teams(click: Interaction) -> None:
        chat.later(_publish(chat, click.user, int(click.values[0])))

    app.event("app_home_opened")(on_opened)
    on_click(app, chat, "refresh_home", refresh)
    on_click(app, chat, "more_teams", more_teams)


async def view_for(chat: Chat, person: Person, start: int) -> Json:
    """Begins with the person's team of that number."""
    teams = access.teams_of(chat.settings, person)
    if person.outsider or not teams:
        text = "You are in none of Aval's teams. An owner can add you in aval.toml."
        return {"type": "home", "blocks": [b.section(text)]}
    blocks = [*b.actions(b.button("Refresh", "refresh_home", "home")), *b.footer(f"As of {now():%b %d %H:%M} UTC")]
    end = start
    for team in teams[start : start + MAX_TEAMS]:
        drawn = await _team(chat, team, person)
        if len(blocks) + len(drawn) >= MAX_BLOCKS:
            break
        blocks += drawn
        end += 1
    if end < len(teams):
        blocks += b.actions(b.button(counted(len(teams) - end, "more team"), "more_teams", str(end)))
    return {"type": "home", "blocks": blocks}


async def _team(chat: Chat, team: str, person: Person) -> list[Json]:
    panels = Panels(chat, team, person, room=ROOM)
    blocks = [{"type": "header", "text": b.plain(f"Team {team}", 150)}]
    for panel in (panels.waiting, panels.asked, panels.running, panels.pools, panels.history, panels.costs):
        if drawn := await panel():
            blocks += [DIVIDER, *drawn]
    return blocks + await panels.chart()


async def _publish(chat: Chat, user: str, start: int = 0) -> None:
    try:
        view = await view_for(chat, await chat.directory.person(user), start)
        await chat.client.views_publish(user_id=user, view=view)
    except SLACK_ERRORS as error:
        log.warning("the home tab of %s was not drawn: %s", user, error)
