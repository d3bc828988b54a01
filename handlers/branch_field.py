"""The form's choice of a branch: a menu, or a box where no menu can list them all."""

from collections.abc import Sequence

from handlers.cards import blocks as b
from runners.wording import sendable
from storage.models import Json

MAX_VALUE = 150


def block_id(place_key: str) -> str:
    """Slack keeps what was entered for as long as a block keeps its id, and a branch is of one project."""
    return f"branch {place_key}"


def block(place_key: str, branches: Sequence[str], typed: str) -> Json:
    """`branches` has the project's own first. Left empty, the field stands for that one."""
    fits = len(branches) <= b.MAX_OPTIONS and all(len(name) <= MAX_VALUE for name in branches)
    if branches and fits and not typed:
        options = [b.option(name, name) for name in branches if name == sendable(name)]
        element = b.select("value", b.cut(branches[0], MAX_VALUE), options)
    else:
        element = {"type": "plain_text_input", "action_id": "value", "placeholder": b.plain("The project's own")}
        element |= {"initial_value": typed} if typed else {}
    label = b.plain("Branch")
    return {"type": "input", "block_id": block_id(place_key), "label": label, "element": element, "optional": True}
