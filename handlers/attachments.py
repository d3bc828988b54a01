"""Fetches what comes with a message: its files, and the thread that it was said in."""

import asyncio
import io
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

import aiohttp
from PIL import Image
from sqlalchemy.ext.asyncio import AsyncSession

from handlers import text
from handlers.chat import Chat
from handlers.directory import SLACK_ERRORS
from runners import outbound
from runners.agent.inputs import IMAGE_TYPES, clipped
from runners.errors import Problem
from runners.teams.masking import Masker, is_code
from storage import blobs
from storage.models import Json

MAX_FILES = 10
MAX_BYTES, MAX_IMAGE_BYTES = 5_000_000, 3_700_000  # the Messages API takes images of 5 MB, counted in base64
MAX_CONTEXT = 20_000
MAX_PIXELS = 8000


@dataclass(frozen=True)
class Attachment:
    name: str
    type: str
    exact: bytes
    """Only for a file that replaces one of a changeset."""
    masked: bytes

    async def store(self, session: AsyncSession) -> Json:
        return {"name": self.name, "type": self.type, "blob": await blobs.put(session, self.masked)}


async def fetch(chat: Chat, files: list[Json]) -> tuple[list[Attachment], list[str]]:
    """The files that can be used, and a sentence about each that cannot."""
    fetched, trouble = [], []
    if len(files) > MAX_FILES:
        trouble.append(f"Only the first {MAX_FILES} files were read.")
    for file in files[:MAX_FILES]:
        name = f"`{file['name']}`" if file.get("name") else "A file"
        try:
            fetched.append(await _fetch(chat, file))
        except Problem as problem:
            trouble.append(f"{name} was left out: {problem}")
        except SLACK_ERRORS:
            trouble.append(f"{name} could not be downloaded. Attach it again.")
    return fetched, trouble


def say_what_was_masked(files: list[Attachment]) -> list[str]:
    return [f"What looks like a secret in `{file.name}` was masked." for file in files if file.masked != file.exact]


async def earlier_messages(chat: Chat, event: Json) -> tuple[str, list[Json]]:
    """What was said in the Slack thread before this message, and the files in it."""
    if "thread_ts" not in event:
        return "", []
    pages = await chat.client.conversations_replies(channel=event["channel"], ts=event["thread_ts"], limit=200)
    messages = [m async for page in pages for m in page["messages"] if float(m["ts"]) < float(event["ts"])]
    lines = []
    for message in messages:
        app = message.get("username") or message.get("bot_profile", {}).get("name")
        who = app or await chat.directory.name(message.get("user", "an app"))
        lines.append(f"{who}: {await text.restored(text.flattened(message), chat.directory)}")
    context = clipped(chat.services.masker.mask("\n\n".join(lines)), MAX_CONTEXT)
    return context, [file for message in reversed(messages) for file in message.get("files", [])]


async def _fetch(chat: Chat, file: Json) -> Attachment:
    if file.get("file_access") == "check_file_info":  # in a channel shared with another organisation, it has only an id
        file = (await chat.client.files_info(file=file["id"]))["file"]
    url = file.get("url_private_download") or file.get("url_private", "")
    if not _is_slack(url, chat.settings.slack.api_url):
        raise Problem("it is not stored in Slack.", "Upload the file itself.")
    if file.get("size", 0) > MAX_BYTES:
        raise Problem(f"it is larger than {MAX_BYTES // 10**6} MB.", "Attach the part that matters.")
    headers = {"Authorization": f"Bearer {chat.client.token}"}
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(60)) as http:
        response = await http.get(
            url, headers=headers, proxy=chat.client.proxy, ssl=outbound.tls(), raise_for_status=True
        )
        content = await response.read()
    name = re.sub(r"[/\0]|^\.+$", "_", file.get("name") or "file")
    return await asyncio.to_thread(_attachment, name, content, chat.services.masker)


def _attachment(name: str, content: bytes, masker: Masker) -> Attachment:
    kind = _type_of(content)
    if kind in IMAGE_TYPES:
        return Attachment(name, kind, content, content)
    text = content.decode(errors="surrogateescape")
    # A wrong guess would spoil a patch or a source file for use. What the model reads of it is masked again.
    masked = masker.mask_the_sure(text) if is_code(name) and not name.endswith(".txt") else masker.mask(text)
    return Attachment(name, kind, content, masked.encode(errors="surrogateescape"))


def _type_of(content: bytes) -> str:
    """Images are decoded here, because one that the model's API refuses would be sent again with every step."""
    if b"\0" not in content:
        return "text/plain"
    try:
        with Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
            if len(content) > MAX_IMAGE_BYTES or max(image.size) > MAX_PIXELS:
                limits = f"{MAX_IMAGE_BYTES / 10**6} MB and {MAX_PIXELS} pixels a side"
                raise Problem(f"an image can have {limits} at most.", "Attach a smaller one.")
            image.load()
            return f"image/{str(image.format).lower().replace('mpo', 'jpeg')}"
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise Problem("Aval reads only text, and undamaged PNG, JPEG, GIF or WebP images.") from None


def _is_slack(url: str, api_url: str) -> bool:
    """The bot's token goes with the request, and a shared link can point anywhere."""
    address, api = urlsplit(url), urlsplit(api_url)
    return address.scheme == api.scheme and (address.netloc == api.netloc or address.netloc.endswith(f".{api.netloc}"))
