"""How much text and work one rating takes on."""

MAX_LENGTH = 65_536
MAX_DEPTH = 24
MAX_PARTS = 2_000
MAX_VARIANTS = 64


class TooLarge(Exception):
    """The command is past a limit. The message is the rating's reason."""


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise TooLarge(f"The command is nested more than {MAX_DEPTH} levels deep.")


def check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise TooLarge(f"The command is, or expands to, more than {MAX_LENGTH:,} characters.")


def check_parts(parts: int) -> None:
    if parts > MAX_PARTS:
        raise TooLarge(f"The command has more than {MAX_PARTS:,} parts.")
