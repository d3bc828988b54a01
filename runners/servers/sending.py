"""Reads a server's file for the thread: as text, unpacked and masked, or not at all."""

import base64
import gzip
import io
import json
import zlib
from dataclasses import replace

from runners import heavy
from runners.errors import Problem
from runners.remote.far.outputs import MAX_BYTES, PIECE_BYTES
from runners.remote.orders import Link
from runners.remote.result import Result
from runners.servers import printed
from runners.teams.masking import Masker
from runners.wording import in_bytes
from storage.models import Json

GZIP = b"\x1f\x8b"
SAMPLE_BYTES = 65536
NOT_SENT = 1
TOO_LARGE = f"It has more than {in_bytes(MAX_BYTES)}.", "Print the part that matters, for Download in full."
DAMAGED = "It is a damaged gzip file.", "Look at it with `gzip -t`."
GARBLED = "The server's answer made no sense.", "Try again."


class CannotSend(Problem):
    pass


async def described(link: Link, file: Json, may_read: bool) -> Json:
    """What its approval says of it. Raises Problem for a file that could not be sent."""
    start, found = await _piece(link, file, 0, SAMPLE_BYTES if may_read else 0)
    if not isinstance(found.get("size"), int) or found["size"] > MAX_BYTES:
        raise CannotSend(*TOO_LARGE)
    if not may_read:
        return file | {"size": found["size"], "is_packed": file["path"].endswith(".gz")}
    if not start:
        raise CannotSend("It is empty.")
    is_packed = start.startswith(GZIP)
    try:
        printed.require_text(zlib.decompressobj(wbits=31).decompress(start, SAMPLE_BYTES) if is_packed else start)
    except zlib.error:
        raise CannotSend(*DAMAGED) from None
    return file | {"size": found["size"], "is_packed": is_packed}


def order_for(file: Json) -> str:
    """The journalled order opens the file and reads none of it, so that the journal holds no copy."""
    return json.dumps(_request(file, 0, 0))


async def read(link: Link, file: Json, opened: Result, masker: Masker) -> tuple[Result, bytes]:
    """The command's result, and the file for the thread, packed. That is empty if it cannot be sent."""
    if not opened.ok:
        return opened, b""
    try:
        async with printed.AT_ONCE:
            content = await _content(link, file, _answer(opened))
            weight = max(len(content), heavy.SMALL + 1)  # a small one may unpack to much
            size, packed = await heavy.run(_prepared, content, masker, file["path"], size=weight)
    except Problem as problem:
        return replace(opened, status=NOT_SENT, output=f"It was not sent. {problem}".encode()), b""
    return replace(opened, output=f"{in_bytes(size)} of text, masked, went to the thread.".encode()), packed


def name_of(file: Json) -> str:
    name = str(file["path"]).rpartition("/")[2]
    return name.removesuffix(".gz") or name


def _answer(opened: Result) -> Json:
    try:
        return unless_refused(dict(json.loads(opened.output)))
    except (ValueError, TypeError):
        raise CannotSend(*GARBLED) from None


async def _content(link: Link, file: Json, opened: Json) -> bytes:
    content = bytearray()
    while len(content) <= MAX_BYTES:
        piece, found = await _piece(link, file, len(content), PIECE_BYTES)
        if found.get("identity") != opened.get("identity"):
            raise CannotSend("It was replaced while it was read, as when a log is rotated.", "Ask for it again.")
        content += piece
        if len(piece) < PIECE_BYTES and len(content) <= MAX_BYTES:
            return bytes(content)
    raise CannotSend(*TOO_LARGE)


async def _piece(link: Link, file: Json, at: int, length: int) -> tuple[bytes, Json]:
    found = unless_refused(await link.look(_request(file, at, length)))
    try:
        return base64.b64decode(str(found.get("content", ""))), found
    except ValueError:
        raise CannotSend(*GARBLED) from None


def _request(file: Json, at: int, length: int) -> Json:
    return {key: file[key] for key in ("named", "path", "sudo")} | {"sends": True, "at": at, "length": length}


def unless_refused(found: Json) -> Json:
    if "refused" in found:
        raise CannotSend(f"The server says: {str(found['refused'])[:300].rstrip('.')}.")
    return found


def _prepared(content: bytes, masker: Masker, path: str) -> tuple[int, bytes]:
    if content.startswith(GZIP):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise CannotSend(*DAMAGED) from None
        if len(content) > MAX_BYTES:
            raise CannotSend(*TOO_LARGE)
    size, packed = printed.packed(content, masker, path.removesuffix(".gz"))
    if not size:
        raise CannotSend("It is empty.")
    return size, packed
