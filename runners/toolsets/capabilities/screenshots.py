"""A screenshot goes to the model and to the thread, at a size and in a number that both can bear."""

import io

from PIL import Image

from runners import heavy
from runners.active import ActiveRun
from runners.agent.inputs import image_block
from runners.agent.tools import ToolResult
from runners.errors import Problem
from storage import blobs, outbox
from storage.outbox import CardKind

MAX_IN_A_RUN = 12
MAX_SIDE = 1280
MAX_BYTES = 300_000
MAX_SOURCE_PIXELS = 40_000_000


async def require_room(active: ActiveRun) -> None:
    async with active.services.db.read() as session:
        if await outbox.find(session, CardKind.SCREENSHOT, f"{active.run.id}:{MAX_IN_A_RUN}"):
            raise Problem(f"You have taken all {MAX_IN_A_RUN} screenshots of this turn.", "Go on with text.")


async def show(active: ActiveRun, source: str, content: bytes) -> ToolResult:
    picture, kind, size, original = await heavy.run(fitted, content)
    async with active.write() as session:
        number = 1
        while await outbox.find(session, CardKind.SCREENSHOT, f"{active.run.id}:{number}"):
            number += 1
        details = {"blob": await blobs.put(session, picture), "source": source, "number": number, "format": kind}
        outbox.post(session, active.thread.id, CardKind.SCREENSHOT, f"{active.run.id}:{number}", **details)
    scale = f" The screen is {original[0]}x{original[1]}, shown at {size[0]}x{size[1]}." if size != original else ""
    text = f"Screenshot {number} of at most {MAX_IN_A_RUN}, also posted in the thread.{scale}"
    return ToolResult(text, images=(image_block(f"image/{kind}", picture),))


def fitted(content: bytes) -> tuple[bytes, str, tuple[int, int], tuple[int, int]]:
    """A PNG within the limits, or else a JPEG; its format; its size; and the size that it had."""
    try:
        source = Image.open(io.BytesIO(content), formats=["PNG"])
        if source.width * source.height > MAX_SOURCE_PIXELS:
            raise ValueError
        image = source.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise Problem("What came back is not a usable picture.", "The screen may be off or protected.") from None
    side = MAX_SIDE
    while True:
        image.thumbnail((side, side))
        for kind in ("png", "jpeg"):
            saved = io.BytesIO()
            image.save(saved, kind)
            if saved.tell() <= MAX_BYTES:
                return saved.getvalue(), kind, image.size, source.size
        side = side * 3 // 4
