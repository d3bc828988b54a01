"""Changes to a file's text that leave every other byte as it was."""

import re

from runners.errors import Problem


def replace_once(content: bytes, old: str, new: str) -> bytes:
    """Matches across line endings, and gives the new lines the ending that the old ones had."""
    pattern = b"\r?\n".join(map(re.escape, old.replace("\r\n", "\n").encode().split(b"\n")))
    matches = list(re.finditer(pattern, content))
    if not matches:
        raise Problem("`old` does not occur in the file.", "Read the file and copy the text exactly.")
    if len(matches) > 1:
        raise Problem(f"`old` occurs {len(matches)} times.", "Include more of the lines around it.")
    start, end = matches[0].span()
    nearest = content.find(b"\n", start) if b"\n" in content[start:] else content.rfind(b"\n")
    ending = b"\r\n" if nearest > 0 and content[nearest - 1 : nearest] == b"\r" else b"\n"
    return content[:start] + new.replace("\r\n", "\n").encode().replace(b"\n", ending) + content[end:]


def with_endings_of(original: bytes, text: str) -> bytes:
    """A whole new text for a file, in CRLF if that is what the file uses throughout."""
    is_crlf = b"\r\n" in original and original.count(b"\r\n") == original.count(b"\n")
    return (text.replace("\r\n", "\n").replace("\n", "\r\n") if is_crlf else text).encode()


def as_typed(content: bytes) -> str | None:
    """The text to put in a form's box, or None if the file would not come back from one unharmed."""
    text = content.decode(errors="replace").replace("\r\n", "\n").strip()
    return text if b"\0" not in content and from_typed(content, text) == content else None


def from_typed(original: bytes, typed: str) -> bytes:
    """The file for what came back from a form. Slack trims the text, so the file keeps its own blank edges."""
    text = original.decode(errors="replace").replace("\r\n", "\n")
    lead, trail = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
    return with_endings_of(original, lead + typed.strip() + (trail if text.strip() else ""))
