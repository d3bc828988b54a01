"""The repository's own instructions for coders. They are read from the base, so that a coder cannot write them."""

from collections.abc import Iterable

from runners.repos.mirror import Mirror
from runners.teams.masking import Masker
from runners.wording import first_few

NAMES = ("AGENTS.md", "CLAUDE.md")
MAX_CHARACTERS = 100_000
MAX_OTHERS = 50


async def instructions(mirror: Mirror, base: str, paths: Iterable[str], masker: Masker) -> list[str]:
    """The root's file in full, and word of all that the coder has yet to read. `paths` are the base's."""
    found = [path for path in paths if path.rpartition("/")[2] in NAMES]
    parts = []
    given = None
    for name in (name for name in NAMES if name in found):
        content = await mirror.read_through_links(base, name)
        if content is None:
            parts.append(f"The repository's {name} is a link that leads to no file in it.")
        elif given is None:
            parts.append(await _whole_or_start(name, content, masker))
            given = content
        elif content != given:
            parts.append(f"The repository also has a {name}. Read it.")
    if nested := [path for path in found if "/" in path]:
        listed = first_few(map(repr, nested), MAX_OTHERS)
        parts.append(f"Before you change a file under one of these, read it and follow it too: {listed}")
    return parts


async def _whole_or_start(name: str, content: bytes, masker: Masker) -> str:
    text = await masker.masked(content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"), source_code=True)
    shown = f"The repository's {name}, which you follow:\n{text[:MAX_CHARACTERS]}"
    if len(text) <= MAX_CHARACTERS:
        return shown
    line = text.count("\n", 0, MAX_CHARACTERS) + 1
    return f"{shown}\n[{name} has {len(text) - MAX_CHARACTERS:,} more characters. Read them, from line {line}.]"
