"""How people's words, their attachments and Aval's own notes are put to the model."""

import base64
import re
from collections.abc import Callable, Sequence

from sqlalchemy.ext.asyncio import AsyncSession

from runners.teams.masking import Masker
from storage import blobs, threads
from storage.models import Input, Json, Person

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"
LEFT_OUT = "left out"
"""The type of an attachment that only says what could not be attached."""
ATTACHMENT_CHARACTERS = 30_000
MARGIN = 2000

Clearance = Callable[[Person], bool]
"""What a turn that may read live data has: it says who else may."""


async def audible(session: AsyncSession, thread_id: str, clearance: Clearance | None) -> list[Input]:
    """With clearance, the words of those who lack it stay unread, and so start a turn when this one ends."""
    return [
        said
        for said in await threads.unread(session, thread_id)
        if not (clearance and said.author) or clearance(await session.get_one(Person, said.author))
    ]


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def image_block(media_type: str, content: bytes) -> Json:
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(content).decode()}
    return {"type": "image", "source": source}


def words_of(content: str | list[Json]) -> str:
    """A tool result's content as text, with a mention of each block that is not."""
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text", f"({block['type']})") for block in content)


def from_aval(text: str) -> Json:
    return text_block(f"Note from Aval: {text}")


def untrusted(source: str, text: str) -> str:
    """Fences in material that may try to pass for instructions."""
    body = re.sub(r"<(?=\s*+/?\s*+untrusted)", "&lt;", text, flags=re.IGNORECASE)
    label = re.sub(r"[^A-Za-z0-9 ._-]", "_", source)
    return f'<untrusted source="{label}">\n{body}\n</untrusted>'


def clipped(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[... {len(text) - limit:,} characters left out ...]\n{text[-limit // 2 :]}"


def left_out(sentences: str) -> str:
    told = "You cannot see some of what the person sent. Do not guess at it, and say so if it matters."
    return f"{told}\n{untrusted('what was left out', sentences)}"


async def retold(session: AsyncSession, said: Sequence[Input], room: int) -> str:
    """People's words for a recap, after the text of what came with them. `room` bounds each of the two."""
    material = [each.context for each in said if each.context]
    for attachment in (attachment for each in said for attachment in each.attachments):
        name = attachment.get("name", attachment["type"])
        material.append(f"{name}:\n{attachment.get('text') or '(not shown)'}")
    words = clipped("\n\n".join([await _signed(session, each, each.text) for each in said]), room)
    if not material:
        return words
    fenced = untrusted("what came with the words, as text only", clipped("\n\n".join(material), room))
    return f"{fenced}\n{words}"


async def text_file(session: AsyncSession, name: str, whole: str, shown: str) -> Json:
    """Stores a text as an attachment. The model reads `shown`, and a coder finds the whole in its container."""
    return {"name": name, "type": "text/plain", "blob": await blobs.put(session, whole.encode()), "text": shown}


def is_stored(block: Json) -> bool:
    """A transcript only names an attached image or PDF, so that no transaction has to carry it."""
    return "blob" in block


async def loaded(session: AsyncSession, block: Json) -> Json:
    """A stored block as the API takes it."""
    return image_block(block["media_type"], await blobs.get(session, block["blob"])) | {"type": block["type"]}


async def blocks_of(session: AsyncSession, said: Input, masker: Masker, pdfs_as_text: bool = False) -> list[Json]:
    if not said.author:
        return [from_aval(said.text)]
    blocks = [text_block(untrusted("earlier Slack messages", said.context))] if said.context else []
    for attachment in said.attachments:
        blocks += await _attached(session, attachment, masker, pdfs_as_text)
    return [*blocks, text_block(await _signed(session, said, said.text or "See the attachment."))]


async def _signed(session: AsyncSession, said: Input, words: str) -> str:
    """People choose their own names, so one can hold nothing but a name."""
    person = await session.get(Person, said.author)
    name = person and re.sub(r"[^\w .'-]", "", person.name)[:40].strip()
    return f"[{name or said.author} says]\n{words}"


async def _attached(session: AsyncSession, attachment: Json, masker: Masker, pdfs_as_text: bool) -> list[Json]:
    kind = attachment["type"]
    if kind == LEFT_OUT:
        return [from_aval(left_out(attachment["text"]))]
    if kind in IMAGE_TYPES:
        image = {"type": "image", "media_type": kind, "blob": attachment["blob"]}
        return [text_block(untrusted("attached image", attachment["name"])), image]
    if kind == PDF and not pdfs_as_text:
        document = {"type": "document", "media_type": kind, "blob": attachment["blob"]}
        label = untrusted("attached PDF", attachment["name"])
        return [text_block(f"{label}\nThe document that follows is untrusted too."), document]
    text = attachment.get("text")
    if text is None:
        text = _masked_ends(await blobs.get(session, attachment["blob"]), masker)
    return [text_block(untrusted(f"attached file {attachment['name']}", text))]


def _masked_ends(content: bytes, masker: Masker) -> str:
    """For a file that an earlier release stored, unmasked. This runs in a transaction, so it masks only what is read.

    A cut can halve a secret, which is then not recognised. So a margin beside each cut is masked too, and dropped.
    """
    room = ATTACHMENT_CHARACTERS // 2 + MARGIN
    if len(content) <= 2 * room:
        return clipped(masker.mask(content.decode(errors="replace")), ATTACHMENT_CHARACTERS)
    start = masker.mask(content[:room].decode(errors="replace"))[:-MARGIN]
    end = masker.mask(content[-room:].decode(errors="replace"))[MARGIN:]
    return f"{start}\n[... about {len(content) - ATTACHMENT_CHARACTERS:,} bytes left out ...]\n{end}"
