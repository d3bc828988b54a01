"""Undoes what Slack does to typed text."""

import asyncio
import re

from handlers.directory import Directory
from runners import heavy
from runners.wording import storable

MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
USER = re.compile(r"<@([UW][A-Z0-9]+)(?:\|[^<>]*)?>")
UNNAMED_CHANNEL = re.compile(r"<#([A-Z0-9]+)\|?>")
SCHEME = re.compile(r"^[a-z]+:(//)?")
GROUP = re.compile(r"<!(?:subteam\^|here|channel|everyone)")
THANKS = re.compile(
    r"((ok|okay|great|perfect|nice|cool|awesome|many|lgtm) )*"
    r"(thanks?|thank you|thx|ty|cheers|merci|gracias|danke|grazie|obrigad[oa]|bedankt|спасибо|ありがとう|谢谢)"
    r"( (a lot|so much|very much|again|aval|beaucoup|schön|mille))*"
)
STOP = re.compile(
    r"(?:(?:no|nope|wait|please|ok|oh|aval|hey) )*"
    r"(?:(?:stop|cancel|abort|halt|terminate|kill it|arr[eê]te|annule|stopp|abbrechen|cancela|стоп) ?)+"
    r"(?:(?:it|this|that|all|everything|now|right now|please|pls|immediately|the (?:run|command|plan)) ?)*"
)
LONGEST_CONTROL = 60
MAX_NAMES = 20


async def restored(text: str, directory: Directory) -> str:
    """The text as it was typed."""
    users = list(dict.fromkeys(USER.findall(text)))[:MAX_NAMES]
    channels = list(dict.fromkeys(UNNAMED_CHANNEL.findall(text)))[:MAX_NAMES]
    names = await asyncio.gather(*map(directory.name, users), *map(directory.channel_name, channels))
    return await heavy.run(_restored, text, dict(zip(users + channels, names, strict=True)), size=len(text))


def _restored(text: str, names: dict[str, str]) -> str:
    def typed(found: re.Match[str]) -> str:
        target, label = found[1], found[2]
        if target.startswith("@"):
            return f"@{names.get(target[1:], label or target[1:])}"
        if target.startswith("#"):
            return f"#{label or names.get(target[1:], target[1:])}"
        if target.startswith("!"):
            return label or f"@{target[1:]}"
        if not label:
            return target
        # Slack links bare hosts and file names by itself. Any other label was chosen, and hides an address.
        if label.rstrip("/") in (target.rstrip("/"), SCHEME.sub("", target).rstrip("/")):
            return label
        return f"{label} ({target})"

    return storable(MARKUP.sub(typed, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))


def control_word(typed: str) -> str:
    """A reply as it is compared with `mode ask`."""
    return typed.lower().strip(" .!`*")


def words_in(typed: str) -> str:
    """In lower case, without emoji and punctuation."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r":[\w+'-]+:", " ", typed).lower()))


def is_stop(typed: str) -> bool:
    """`stop nginx` is a request, and `stop?` a question."""
    return len(typed) <= LONGEST_CONTROL and "?" not in typed and bool(STOP.fullmatch(words_in(typed)))


def points_at_something(typed: str) -> bool:
    return not {"it", "this", "that"}.isdisjoint(words_in(typed).split())


def is_side_talk(raw: str, bot_user: str) -> bool:
    """Whether a reply is not meant as an instruction."""
    mentioned = USER.findall(raw)
    if (mentioned or GROUP.search(raw)) and bot_user not in mentioned:
        return True
    return bool(re.match(r"\W*aside\b", USER.sub("", raw), re.IGNORECASE))


def is_bare_thanks(text: str) -> bool:
    """Thanks or emoji, and nothing else. A lone question mark does ask for something."""
    words = words_in(text)
    return "?" not in text and (not words or text.strip() == "+1" or bool(THANKS.fullmatch(words)))


def first_word(text: str) -> tuple[str, str]:
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    return word.lower().rstrip(":,"), rest.strip()
