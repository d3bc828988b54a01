"""The doctor's look at channels: that Aval is in them, serves them, can read their threads and is not barred."""

from collections import defaultdict
from collections.abc import Iterable

from slack_sdk.errors import SlackApiError

from bot.doctor.findings import Findings
from handlers.chat import Chat
from handlers.directory import has_outsiders
from handlers.slack_client import code_of, may_pass
from runners.config.settings import Team
from runners.errors import Problem
from runners.wording import first_few
from storage.models import Json

MOST_POSTED_IN = 50
MOST_READ = 5
"""Channels of each sort in which a thread is looked for."""


class Joined:
    """The channels that Aval is in."""

    def __init__(self, channels: list[Json]) -> None:
        self.by_id = {channel["id"]: channel for channel in channels}
        self._ids = {name.lower(): each["id"] for each in channels for name in (each["id"], f"#{each['name']}")}

    def id_of(self, listed: str) -> str | None:
        return self._ids.get(listed.lower())

    def served_by(self, team: Team) -> list[str]:
        if team.channels:
            return list(dict.fromkeys(filter(None, map(self.id_of, team.channels))))
        return [key for key, channel in self.by_id.items() if not has_outsiders(channel)]

    def names(self, ids: Iterable[str]) -> str:
        return first_few([f"#{self.by_id[key]['name']}" for key in ids])


async def examine(findings: Findings, chat: Chat) -> None:
    joined = Joined(await chat.directory.channels_of(chat.bot_user))
    owners: defaultdict[str, list[str]] = defaultdict(list)
    for name, team in chat.settings.teams.items():
        with findings.checking(f"Team {name}"):
            findings.passed(f"Team {name}", _of_team(joined, name, team))
        for channel in joined.served_by(team):
            owners[channel].append(name)
    for channel, teams in owners.items():
        if len(teams) > 1:
            cause = f"{joined.names([channel])} ({channel}) is in the teams {' and '.join(teams)}, so it serves none."
            findings.failed("Channels", f"{cause}\nList it in one team's `channels`.")
    for sort, is_private in (("public", False), ("private", True)):
        if of_sort := [key for key in owners if bool(joined.by_id[key].get("is_private")) == is_private]:
            with findings.checking(subject := f"Threads in {sort} channels"):
                await _read_a_thread(findings, subject, chat, joined, of_sort[:MOST_READ])
    if barred := [channel for channel in list(owners)[:MOST_POSTED_IN] if await _is_barred(chat, channel)]:
        fix = "Change the channel's posting permissions, or use another."
        findings.failed("Channels", f"Slack does not let Aval post in {joined.names(barred)}.\n{fix}")


def _of_team(joined: Joined, name: str, team: Team) -> str:
    targets = [*team.projects.values(), *team.servers.values()]
    defaults = list(dict.fromkeys(channel for each in targets for channel in each.default_in))
    if absent := [channel for channel in dict.fromkeys(team.channels + defaults) if not joined.id_of(channel)]:
        fix = "Type /invite @Aval there, or correct `channels` or `default_in`."
        raise Problem(f"Aval is not in {first_few(absent)}.", fix)
    if not joined.by_id:
        raise Problem("Aval is in no channel.", "Type /invite @Aval in the team's channel.")
    served = joined.served_by(team)
    if not served:
        cause = f"Aval is only in {joined.names(joined.by_id)}, which another organisation shares."
        raise Problem(cause, f"Invite it to another channel, or list that one in teams.{name}.channels.")
    if unserved := [channel for channel in defaults if joined.id_of(channel) not in served]:
        cause = f"A `default_in` names {first_few(unserved)}, where this team does not work."
        raise Problem(cause, f"List it in teams.{name}.channels, or correct `default_in`.")
    return f"Aval is in {joined.names(served)}"


async def _read_a_thread(findings: Findings, subject: str, chat: Chat, joined: Joined, channels: list[str]) -> None:
    for channel in channels:
        recent = (await chat.client.conversations_history(channel=channel, limit=50))["messages"]
        # Slack finds no thread under a message such as "has joined the channel".
        if root := next((each for each in recent if each.get("reply_count") or not each.get("subtype")), None):
            await chat.client.conversations_replies(channel=channel, ts=root["ts"], include_all_metadata=True, limit=1)
            findings.passed(subject, f"Aval read one in {joined.names([channel])}")
            return
    findings.untried(subject, f"There is none to read. Write anything in {joined.names(channels[:1])}.")


async def _is_barred(chat: Chat, channel: str) -> bool:
    """Whispers to the bot itself, which nobody sees. Only a refusal by the channel's settings says anything."""
    try:
        await chat.client.chat_postEphemeral(channel=channel, user=chat.bot_user, text="A trial by `aval doctor`.")
    except SlackApiError as error:
        if may_pass(error):
            raise
        return str(code_of(error)).startswith("restricted_action")
    return False
