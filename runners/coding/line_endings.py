"""Line endings as `git add` stores them under a repository's `text` and `eol` attributes. No filter ever runs."""

import re
from collections.abc import Sequence
from dataclasses import replace

from runners.repos.mirror import EXECUTABLE, FILE, Mirror
from runners.workspace.checkout import Change

CONVERTING = ("set", "input")
CONTROLS = re.compile(rb"[\x00-\x07\x0b\x0e-\x1a\x1c-\x1f\x7f]")


async def converted(changes: Sequence[Change], mirror: Mirror, base: str, tree: str) -> list[Change]:
    """Those of the changes whose CRLF git stores as LF, made so. `tree` has the attributes."""
    with_crlf = [change for change in changes if change.mode in (FILE, EXECUTABLE) and b"\r\n" in change.content]
    if not with_crlf:
        return []
    attributes = await mirror.attributes(tree, [change.path for change in with_crlf], "text", "crlf", "eol")
    items = await mirror.items(base)
    oids = {change.path: items[change.path].oid for change in with_crlf if change.path in items}
    contents = await mirror.read({oid for path, oid in oids.items() if path not in items.submodules})
    return [
        replace(change, content=change.content.replace(b"\r\n", b"\n"))
        for change in with_crlf
        if _is_converted(change.content, contents.get(oids.get(change.path, ""), b""), attributes[change.path])
    ]


def _is_converted(content: bytes, stored: bytes, attributes: dict[str, str]) -> bool:
    """`stored` is the base's content. `crlf` is the older name of `text`."""
    if b"\0" in content:  # git would ruin even a picture that is called text, and no diff would show it
        return False
    settings = (attributes["text"], attributes["crlf"])
    text = next((value for value in settings if value in (*CONVERTING, "unset", "auto")), None)
    if text == "auto":
        was_stored_with_crlf = b"\r\n" in stored and _looks_like_text(stored)
        return _looks_like_text(content) and not was_stored_with_crlf
    if content == stored:  # put back as it was, or only made executable: no line is to show as changed
        return False
    return text in CONVERTING if text else attributes["eol"] in ("lf", "crlf")


def _looks_like_text(content: bytes) -> bool:
    """Git's own test: no NUL, no lone carriage return, and at most one control character to 128 others."""
    if b"\0" in content or content.count(b"\r") != content.count(b"\r\n"):
        return False
    printable = len(CONTROLS.sub(b"", content.translate(None, b"\r\n")))
    return len(CONTROLS.findall(content.removesuffix(b"\x1a"))) <= printable // 128
