"""Accepts blocks and views as Slack does, and finds the controls in them."""

import copy
import json
import secrets
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from bot.playground.slack import shapes
from bot.playground.slack.errors import Violation

Json = dict[str, Any]

# Undocumented, and dependent on content. Measuring the JSON errs on the strict side.
MESSAGE_SIZE = 13_200
BUTTONS_IN_SIGHT = 5
CONTROLS = {"button", "static_select", "plain_text_input"}


def accept_blocks(blocks: object) -> list[Json]:
    """A message's blocks as Slack would store them."""
    if not isinstance(blocks, list):
        raise Violation("invalid_blocks_format", "blocks must be a JSON array")
    _check(shapes.MessageSurface, {"blocks": blocks}, "invalid_blocks")
    size = len(json.dumps(blocks, ensure_ascii=False, separators=(",", ":")))
    if size > MESSAGE_SIZE:
        raise Violation("msg_blocks_too_long", f"{size} characters; the limit is about {MESSAGE_SIZE}")
    # Slack takes more, and folds them away. Refusing them keeps that from going unnoticed.
    if any(block["type"] == "actions" and len(block["elements"]) > BUTTONS_IN_SIGHT for block in blocks):
        raise Violation("invalid_blocks", f"only {BUTTONS_IN_SIGHT} buttons of a block stay in sight")
    return _with_ids(blocks)


def accept_view(view: Any, kind: str) -> Json:
    """A `modal` or `home` view as Slack would store it."""
    _check(shapes.Home if kind == "home" else shapes.Modal, view, "invalid_arguments")
    return {"callback_id": "", "private_metadata": "", **view, "blocks": _with_ids(view["blocks"])}


def controls(blocks: list[Json]) -> Iterator[tuple[Json, Json]]:
    """Each interactive element, after the block that holds it."""
    for block in blocks:
        for element in (*block.get("elements", []), block.get("accessory"), block.get("element")):
            if element and element["type"] in CONTROLS:
                yield block, element


def nodes(tree: object) -> Iterator[Json]:
    """Every object in a piece of JSON, outermost first."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from nodes(branch)


def _check(shape: type[shapes.Surface], value: object, code: str) -> None:
    try:
        shape.model_validate(value)
    except ValidationError as error:
        problems = (f"/{'/'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        raise Violation(code, "; ".join(problems)) from None
    if nulls := [key for node in nodes(value) for key, item in node.items() if item is None]:
        raise Violation(code, f"{nulls[0]} is null; leave it out instead")


def _with_ids(blocks: list[Json]) -> list[Json]:
    blocks = copy.deepcopy(blocks)
    for block in blocks:
        block.setdefault("block_id", secrets.token_hex(4))
    for _, element in controls(blocks):
        element.setdefault("action_id", secrets.token_hex(4))
    return blocks
