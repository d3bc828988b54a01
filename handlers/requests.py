"""From what someone typed to a new thread, or to the question of where it should run."""

import difflib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from sqlalchemy.ext.asyncio import AsyncSession

from handlers.cards import blocks as b
from handlers.chat import Chat, NotServed, say
from runners.coding.pooling import pool_of
from runners.errors import Problem
from runners.servers.modes import MODES as SERVER_MODES
from runners.teams import access
from runners.teams.settings import Target
from storage import threads
from storage.models import Draft, Input, Json, Kind, Person, Thread, new_id

MODES = {Kind.CODER: ("generate", "modify", "fix"), Kind.OPS: SERVER_MODES}
DEFAULT_MODES = {Kind.CODER: "modify", Kind.OPS: "plan"}
NOUNS = {Kind.CODER: "project", Kind.OPS: "server"}
EXAMPLES = {Kind.CODER: "fix the total in cart.py", Kind.OPS: "ask why is the disk full?"}
LEAD_INS = {"please", "pls", "now", "just", "also", "then", "only", "quick", "quickly", "bug", "hot", "to", "a", "i"}
LEAD_INS |= {"don't", "dont", "never", "no", "let's", "can", "can't", "why"}
MAX_CHARACTERS = 20_000


@dataclass(frozen=True)
class Request:
    user: str
    channel: str
    text: str
    kind: str | None = None
    """None after a mention that says neither `coder` nor `ops`."""
    thread_ts: str | None = None
    context: str = ""
    attachments: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Place:
    """A project or a server."""

    team: str
    kind: Kind
    name: str
    target: Target
    pool: str | None = None

    @property
    def key(self) -> str:
        return f"{self.team}/{self.kind}/{self.name}"


@dataclass(frozen=True)
class Ready:
    """A request that can start."""

    request: Request
    place: Place
    mode: str

    async def commit(self, session: AsyncSession) -> None:
        request, place = self.request, self.place
        thread = Thread(team=place.team, kind=place.kind, target=place.name, mode=self.mode, request=request.text)
        thread.started_by, thread.channel, thread.ts = request.user, request.channel, request.thread_ts
        thread.pool = place.pool
        first = Input(author=request.user, text=request.text, context=request.context, attachments=request.attachments)
        await threads.begin(session, thread, first)


@dataclass(frozen=True)
class Held:
    """A request that cannot start yet, and the message that lets its author go on with it."""

    request: Request
    draft_id: str
    message: Json

    async def commit(self, session: AsyncSession) -> None:
        session.add(Draft(id=self.draft_id, request=asdict(self.request)))


async def consider(chat: Chat, request: Request, person: Person, chosen: str | None = None) -> Ready | Held:
    """`chosen` is the key of a place that was picked from a list."""
    check_length(request.text)
    if request.text.lower().strip(".!") in ("stop", "help") and not request.context:
        raise Problem("Nothing was started.", "To stop a run, reply `stop` in its thread. `/aval help` lists the rest.")
    if not await chat.can_post_in(request.channel):
        text = "Aval is not in this conversation, so it cannot post. Add it with `/invite @Aval`, then press **Retry**."
        return _behind_retry(request, text)
    try:
        places = await places_for(chat, request, person)
    except NotServed as problem:
        return _behind_retry(request, f"{problem} Once it is listed, **Retry** starts this request.")
    word, rest = _first_word(request.text)
    named = [place for place in places if place.name.lower() == word]
    candidates = [place for place in places if place.key == chosen] or named or places
    if not chosen and not named and _looks_like_a_place(word, rest, places):
        return _picker(request, places, f"There is no {_noun(places)} named `{request.text.split()[0][:60]}`.")
    defaults = [place for place in candidates if await chat.is_one_of(request.channel, place.target.default_in)]
    if len(candidates := defaults or candidates) > 1:
        return _picker(request, candidates, "")

    [place] = candidates
    access.require(chat.settings.team(place.team), person, access.USE[place.kind], place.target)
    mode, text = split_mode(place.kind, rest if place in named else request.text)
    if not named and _looks_like_a_place(word, rest, places):  # it may have been a real word, so it stays in
        mode, _ = split_mode(place.kind, rest)
    if not text and not request.context and not request.attachments:
        example = f"/{place.kind} {place.name} {EXAMPLES[place.kind]}"
        message = f"The request is empty. Say what you want, as in `{example}`."
        draft = new_id()
        button = b.button("Write the request", "compose", draft, "primary")
        return Held(replace(request, kind=place.kind), draft, say(message, *b.actions(button)))
    return Ready(replace(request, text=text or "See above."), place, mode)


async def places_for(chat: Chat, request: Request, person: Person) -> list[Place]:
    """Where this person may work from this channel. Raises the reason if there is nowhere."""
    kinds = [Kind(request.kind)] if request.kind else list(Kind)
    places: list[Place] = []
    refusals: dict[str, access.Denied] = {}
    for name in await chat.require_teams(request.channel, person):
        team = chat.settings.team(name)
        for kind in kinds:
            for target_name, target in (team.projects if kind == Kind.CODER else team.servers).items():
                try:
                    access.require(team, person, access.USE[kind], target)
                    pool = pool_of(chat.settings, name, target_name) if kind == Kind.CODER else None
                    places.append(Place(name, kind, target_name, target, pool))
                except access.Denied as denied:
                    refusals.setdefault(target_name.lower(), denied)
    word, _ = _first_word(request.text)
    if word in refusals and not any(place.name.lower() == word for place in places):
        raise refusals[word]
    if not places:
        has_none = Problem(f"This team has no {NOUNS[kinds[0]]} yet.", "Ask an owner to add one to aval.toml.")
        raise next(iter(refusals.values()), has_none)
    return places


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise Problem(f"That is longer than {MAX_CHARACTERS:,} characters.", "Attach the long part as a file.")


def split_mode(kind: Kind, text: str) -> tuple[str, str]:
    """The mode, and the request. A coder's mode is a verb that the request usually needs, so it stays in."""
    word, rest = _first_word(text)
    if word not in MODES[kind]:
        return DEFAULT_MODES[kind], text.strip()
    return word, text.strip() if kind == Kind.CODER and rest else rest


def _first_word(text: str) -> tuple[str, str]:
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    return word.lower().rstrip(":,"), rest.strip()


def _looks_like_a_place(word: str, rest: str, places: list[Place]) -> bool:
    """Whether a word that names no place was meant to. Acting on the wrong server is worse than asking."""
    modes = {mode for place in places for mode in MODES[place.kind]}
    if word in modes or word.replace("’", "'") in LEAD_INS:
        return False
    servers = [place.name.lower() for place in places if place.kind == Kind.OPS]
    return _first_word(rest)[0] in modes or bool(difflib.get_close_matches(word, servers, cutoff=0.75))


def _noun(places: list[Place]) -> str:
    return " or ".join(dict.fromkeys(NOUNS[place.kind] for place in places))


def _picker(request: Request, places: list[Place], cause: str) -> Held:
    def choices(draft: str) -> Json:
        if len(places) == 1:
            return b.button(b.cut(f"Retry on {places[0].name}", 75), "pick", f"{draft} {places[0].key}", "primary")
        return b.select("pick", "Choose", [b.option(label(place, places), f"{draft} {place.key}") for place in places])

    return _held(request, f"{cause} Which {_noun(places)} is this for?".strip(), choices)


def label(place: Place, among: list[Place]) -> str:
    kind = f" ({NOUNS[place.kind]})" if len({each.kind for each in among}) > 1 else ""
    return (f"{place.team}: " if len({each.team for each in among}) > 1 else "") + place.name + kind


def _behind_retry(request: Request, text: str) -> Held:
    return _held(request, text, lambda draft: b.button("Retry", "retry_draft", draft, "primary"))


def _held(request: Request, text: str, control: Callable[[str], Json]) -> Held:
    draft_id = new_id()
    quoted = [b.quote(b.cut(request.text, 500))] if request.text else []
    return Held(request, draft_id, say(text, *quoted, *b.actions(control(draft_id))))
