"""The doctor's look at people: that each who is listed exists, and that somebody may ask and somebody approve."""

from collections import defaultdict
from collections.abc import Iterator

from slack_sdk.errors import SlackApiError

from bot.doctor.findings import Findings
from handlers.chat import Chat
from handlers.directory import NO_SUCH_GROUP
from handlers.slack_client import code_of
from runners.config.settings import Permission, Target, Team
from runners.teams import access
from runners.wording import first_few
from storage.models import Json, Person

MOST_LOOKED_UP = 40
"""Slack allows about fifty look-ups a minute. For more, the list of all members is quicker."""


class Roster:
    """Everyone whom the configuration lists, by themselves or in a group."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._members: dict[str, Json] = {}
        self.people: dict[str, Person] = {}
        self.faults: dict[str, str] = {}
        """Why an entry stands for nobody."""

    async def learn(self, listed: set[str]) -> None:
        groups = access.listed_groups(self._chat.settings)
        if len(listed - groups) > MOST_LOOKED_UP:
            async for page in await self._chat.client.users_list(limit=1000):
                for user in page["members"]:
                    self._members[user["id"].lower()] = user
                    self._members[(user["profile"].get("email") or "").lower()] = user
        for who in sorted(listed - groups):
            await self._learn_person(who)
        for group in sorted(groups):
            await self._learn_group(group)

    async def _learn_person(self, who: str) -> None:
        user = self._members.get(who.lower()) if self._members else await self._look_up(who)
        if not user:
            self.faults[who] = f"Slack knows no {who}"
            return
        person = self._chat.directory.from_profile(user)
        if person.outsider or user.get("is_bot"):
            self.faults[who] = f"{who} is deactivated, a bot, or of another organisation"
            return
        person.groups = []
        self.people[person.id] = person

    async def _look_up(self, who: str) -> Json | None:
        client = self._chat.client
        try:
            found = await (client.users_lookupByEmail(email=who) if "@" in who else client.users_info(user=who))
        except SlackApiError as error:
            if code_of(error) not in ("user_not_found", "users_not_found"):
                raise
            return None
        return dict(found["user"])

    async def _learn_group(self, group: str) -> None:
        try:
            members: list[str] = (await self._chat.client.usergroups_users_list(usergroup=group))["users"]
        except SlackApiError as error:
            if code_of(error) not in NO_SUCH_GROUP:
                raise
            self.faults[group] = f"Slack knows no {group} ({code_of(error)})"
            return
        if not members:
            self.faults[group] = f"The group {group} has no members"
        for member in members:
            unnamed = Person(id=member, name=member, email="", groups=[], outsider=False)
            self.people.setdefault(member, unnamed).groups.append(group)


async def examine(findings: Findings, chat: Chat) -> None:
    keys: defaultdict[str, list[str]] = defaultdict(list)
    for name, team in chat.settings.teams.items():
        for key, listed in _lists(team):
            for who in listed:
                keys[who].append(f"teams.{name}.{key}")
    roster = Roster(chat)
    await roster.learn(set(keys))
    for who, fault in roster.faults.items():
        findings.failed("People", f"{fault}.\nCorrect it in {first_few(keys[who])}.")
    if keys and not roster.faults:
        findings.passed("People", f"Slack knows all {len(keys)} who are listed")
    for name, team in chat.settings.teams.items():
        _rights(findings, name, team, list(roster.people.values()))


def _lists(team: Team) -> Iterator[tuple[str, list[str]]]:
    for role, listed in team.roles.model_dump().items():
        yield f"roles.{role}", listed
    for permission, listed in team.grants.items():
        yield f'grants."{permission}"', listed
    for name, project in team.projects.items():
        yield f"projects.{name}.only", project.only or []
    for name, server in team.servers.items():
        yield f"servers.{name}.only", server.only or []
        yield f"servers.{name}.destructive", server.destructive or []


def _rights(findings: Findings, team_name: str, team: Team, people: list[Person]) -> None:
    held = {person: access.permissions_of(team, person) for person in people}
    may = {permission: [person for person in people if permission in held[person]] for permission in Permission}
    for name, project in team.projects.items():
        if fault := _obstacle(project, may[Permission.AI_USE], may[Permission.AI_COMMIT]):
            findings.failed(f"Project {team_name}/{name}", fault)
    for name, server in team.servers.items():
        if fault := _obstacle(server, may[Permission.OPS_USE], may[Permission.OPS_USE]):
            findings.failed(f"Server {team_name}/{name}", fault)


def _obstacle(target: Target, askers: list[Person], approvers: list[Person]) -> str | None:
    if target.only is not None:
        askers = [person for person in askers if access.is_among(person, target.only)]
        approvers = [person for person in approvers if access.is_among(person, target.only)]
    if not askers:
        return "Nobody may ask for work on it.\nGive somebody a role, and list them in its `only` if it has one."
    if not approvers:
        return "Nobody may approve its changes.\nMake somebody a developer, and list them in its `only` if it has one."
    if target.second_approver and len({*askers, *approvers}) < 2:
        return "It has `second_approver`, and only one person may use it.\nGive another a role, and a place in `only`."
    return None
