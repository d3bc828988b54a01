"""The rules for what an app may put in a message."""

import json
import re

from bot.playground.slack.blocks import Json, accept_blocks
from bot.playground.slack.errors import Violation

POST_TEXT = 40_000
UPDATE_TEXT = 4_000
METADATA_SIZE = 8_000


def accept_content(arguments: Json) -> Json:
    """The text and blocks of a call, as fields of a message."""
    text = arguments.get("text") or ""
    if not isinstance(text, str):
        raise Violation("invalid_arguments", "text must be a string")
    blocks = accept_blocks(arguments.get("blocks") or [])
    if arguments.get("attachments"):
        raise Violation("invalid_attachments", "the playground cannot draw them")
    if not (text.strip() or blocks):
        raise Violation("no_text")
    return {"text": text[:POST_TEXT], "blocks": blocks}


def accept_metadata(metadata: object) -> Json | None:
    """Slack drops malformed metadata with only a warning. Refusing it keeps that from going unnoticed."""
    if metadata is None:
        return None
    if not isinstance(metadata, dict) or not isinstance(metadata.get("event_payload"), dict):
        raise Violation("invalid_metadata_format", "needs event_type and an event_payload object")
    if not re.fullmatch(r"[A-Za-z0-9_-]+", str(metadata.get("event_type", ""))):
        raise Violation("invalid_metadata_schema", "event_type allows letters, digits, _ and -")
    if len(json.dumps(metadata)) > METADATA_SIZE:
        raise Violation("metadata_too_large")
    return metadata
