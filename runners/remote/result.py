"""What came of a command."""

from dataclasses import dataclass

GAP_END = " bytes left out ...]\n"


@dataclass(frozen=True)
class Result:
    status: int
    """The exit status; 128 and more after a signal."""
    output: bytes
    """Standard output and error together. Past the cap, its start and its end."""
    dropped: int = 0
    ended_by: str | None = None
    """`deadline` or `stop`, if the command did not end by itself. `refusal` if it never began: the output says why."""
    survivors: bool = False
    """Whether some of its processes may have outlived that."""
    copies: tuple[tuple[str, str], ...] = ()
    """Files that were copied before it ran: the original's path and the copy's."""
    size: int = 0
    """The length of the whole output, if some of it was dropped."""
    kept: int = 0
    """How much of that the server keeps, from its start."""

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.ended_by

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace").replace("\0", "\N{REPLACEMENT CHARACTER}")


def joined(head: bytes, dropped: int, tail: bytes) -> bytes:
    """Output whose middle is missing. The cuts fall between words, so that no half of a secret escapes masking."""
    if not dropped:
        return head + tail
    kept_head = head[: max(head.rfind(b"\n"), head.rfind(b" "), len(head) - 200, 0)]
    next_word = next((at + 1 for at, byte in enumerate(tail[:200]) if byte in b" \n"), 200)
    next_line = tail.find(b"\n", 0, len(tail) // 2) + 1  # or a value could be left without its name
    kept_tail = tail[next_line or next_word :]
    missing = dropped + len(head) + len(tail) - len(kept_head) - len(kept_tail)
    return kept_head + f"\n[... {missing:,}{GAP_END}".encode() + kept_tail
