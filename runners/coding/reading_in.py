"""Attaches to a person's words the issues and pull requests that they name. What cannot be read stops no work."""

import re
from dataclasses import dataclass, field
from http import HTTPStatus

from runners.active import ActiveRun
from runners.agent.inputs import ATTACHMENT_CHARACTERS, LEFT_OUT, clipped, left_out, text_file, untrusted
from runners.coding import discussions
from runners.coding.repository import Repository
from runners.errors import Problem
from runners.repos import forge_address, git, numbers
from runners.repos.forges import Api, Refused
from runners.repos.numbers import Named
from runners.wording import first_few, storable
from storage import outbox, threads
from storage.models import Input, Json

MAX_NAMED = 5
MAX_CHARACTERS = 300_000
"""Of each file in the coder's container."""
ROOM = 2 * ATTACHMENT_CHARACTERS
"""For all that the model is shown at once."""
GO_ON = "The coder goes on without it. To have it read, name it again in a reply, or paste its text."
FROM_THE_FORGE = "from_the_forge"
FENCED = re.compile(r"<untrusted .*?(?:</untrusted>|\Z)", re.DOTALL)
"""What a workflow passes on from a model is not a person's choice of what to read."""


@dataclass
class Found:
    files: dict[str, str] = field(default_factory=dict)
    """Their text, by name."""
    titles: list[str] = field(default_factory=list)
    misses: dict[str, list[str]] = field(default_factory=dict)
    """What was not read, by the reason."""

    def miss(self, what: object, why: object) -> None:
        self.misses.setdefault(str(why), []).append(str(what))

    def why_not(self) -> list[str]:
        return [f"Aval did not read {first_few(names)}. {why}" for why, names in self.misses.items()]


class ReadingIn:
    def __init__(self, active: ActiveRun, repository: Repository) -> None:
        self._active = active
        self._repository = repository
        self._masker = active.services.masker
        self._last_input: int | None = None

    async def catch_up(self) -> None:
        """With all that was said since the last call. The first takes what the model has yet to read."""
        while said := await self._next():
            if any(FROM_THE_FORGE in attachment for attachment in said.attachments):
                continue  # by an earlier run
            if named := await self._named_in(said.text):
                self._active.report("Reading what the request names")
                await self._attach(said, await self._active.unless_stopped(self._read_all(named)))

    async def _next(self) -> Input | None:
        async with self._active.services.db.read() as session:
            if self._last_input is None:
                self._last_input = await threads.before_the_unread(session, self._active.thread.id)
            said = await threads.next_by_a_person(session, self._active.thread.id, self._last_input)
        if said:
            self._last_input = said.id
        return said

    async def _named_in(self, text: str) -> list[Named]:
        project = self._repository.project
        text = FENCED.sub("", text)
        named = [Named(reference) for reference in await forge_address.references(project, text)]
        if forge_address.is_offered(project):  # else a number is of some other tracker
            named += [each for each in numbers.named_in(text) if project.token_env or not each.is_bare]
        surest_first = sorted(named, key=lambda each: each.may_be_colour)
        by_reference = {each.reference: each for each in reversed(surest_first)}
        return [by_reference[reference] for reference in dict.fromkeys(each.reference for each in surest_first)]

    async def _read_all(self, named: list[Named]) -> Found:
        found = Found()
        waiting = named[:MAX_NAMED]
        try:
            async with forge_address.connect(self._repository.project, self._repository.origin.token) as api:
                while waiting:
                    await self._read(api, waiting[0], found)
                    del waiting[0]
        except Problem as problem:  # the others would fare no better
            for each in waiting:
                found.miss(each, problem)
        for each in named[MAX_NAMED:]:
            if not each.may_be_colour:
                found.miss(each, f"It reads {MAX_NAMED} for each message.")
        return found

    async def _read(self, api: Api, named: Named, found: Found) -> None:
        try:
            discussion = await api.discussion(named.reference)
        except Refused as refusal:
            if refusal.status != HTTPStatus.NOT_FOUND:
                raise
            if not named.may_be_colour:
                found.miss(named, refusal)
            return
        what = f"{'pull request' if discussion.is_pull_request else 'issue'} {discussion.number}"
        name = what.replace(" ", "-")
        if f"{name}.md" in found.files:  # as both #12 and !12
            return
        found.files[f"{name}.md"] = await self._masker.masked(await discussions.written_out(api, discussion))
        found.titles.append(f"{what}, {git.quoted(self._masker.mask(discussion.title))}")
        if discussion.is_pull_request:
            try:
                diff = await discussions.diff_of(self._repository.origin, await api.pull_request(discussion.number))
                found.files[f"{name}.diff"] = await self._masker.masked(diff, source_code=True)
            except Problem as problem:
                found.miss(f"the diff of {what}", problem)

    async def _attach(self, said: Input, found: Found) -> None:
        room = min(ATTACHMENT_CHARACTERS, ROOM // max(len(found.files), 1))
        attachments = [await self._stored(name, text, room) for name, text in found.files.items()]
        notes = [untrusted(f"attached file {each['name']}", each["text"]) for each in attachments]
        told = [f"The coder was given {'; '.join(found.titles)}."] if found.titles else []
        if why_not := self._masker.mask("\n".join(found.why_not())):
            attachments.append({"type": LEFT_OUT, "text": why_not})
            notes.append(left_out(why_not))
            told += [why_not, GO_ON]
        if not attachments:
            return
        async with self._active.write() as session:
            stored = await session.get_one(Input, said.id)
            stored.attachments = [*stored.attachments, *(each | {FROM_THE_FORGE: True} for each in attachments)]
            if stored.read:  # the model got the words just before this saw them
                threads.note(session, said.thread_id, "\n".join(notes))
            outbox.notice(session, said.thread_id, "\n\n".join(told), to=said.author if why_not else None)

    async def _stored(self, name: str, masked: str, room: int) -> Json:
        text = storable(masked)
        async with self._active.write() as session:
            return await text_file(session, name, clipped(text, MAX_CHARACTERS), clipped(text, room))
