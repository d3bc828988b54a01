"""What a card is drawn from."""

import re
from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncSession

from handlers.cards.blocks import mention
from runners.errors import Problem
from runners.teams import access
from runners.teams.masking import Masker
from runners.teams.settings import Permission, Settings
from storage.models import Card, Kind, Person, Thread

MAX_MENTIONED = 5


@dataclass(frozen=True)
class Scene:
    session: AsyncSession
    settings: Settings
    masker: Masker
    thread: Thread
    card: Card

    async def approvers(self, requester: str, destructive: bool = False) -> str:
        """Mentions of whoever must act: the requester if they may approve, else some people who may."""
        try:
            team = self.settings.team(self.thread.team)
        except Problem:
            return mention(requester)
        if await self._may_approve(await self.session.get_one(Person, requester), destructive):
            return mention(requester)
        permission = Permission.AI_COMMIT if self.thread.kind == Kind.CODER else Permission.OPS_USE
        roles = [role for role, held in reversed(access.ROLES.items()) if permission in held]
        listed = [*team.grants.get(permission, []), *(who for role in roles for who in getattr(team.roles, role))]
        able = [
            who
            for who in dict.fromkeys(listed)
            if re.fullmatch("[UWS][A-Z0-9]+", who)
            and await self._may_approve(Person(id=who, email="", groups=[]), destructive)
        ]
        return " ".join(map(mention, able[:MAX_MENTIONED] or [requester]))

    def admins(self, but: str) -> list[str]:
        """Mentions of some who can extend a budget. Those listed by email address cannot be mentioned."""
        team = None if self.thread.channel.startswith("D") else self.settings.teams.get(self.thread.team)
        listed = dict.fromkeys([*team.roles.admin, *team.roles.owner] if team else [])
        return [mention(who) for who in listed if "@" not in who and who != but][:MAX_MENTIONED]

    async def _may_approve(self, person: Person, destructive: bool) -> bool:
        try:
            await access.require_approver(self.session, self.settings, self.thread, person)
            if destructive:
                server = self.settings.server(self.thread.team, self.thread.target)
                access.require_destructive(self.settings.team(self.thread.team), server, person)
        except Problem:
            return False
        return True
