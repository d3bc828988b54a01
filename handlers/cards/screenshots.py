"""What the coder saw in its browser or on a device."""

from handlers.cards.blocks import Drawn, File
from handlers.cards.context import CardContext
from storage import blobs


async def picture(context: CardContext) -> Drawn:
    shot = context.card.details
    name, title = f"screenshot-{shot['number']}.{shot['format']}", f"Screenshot {shot['number']} ({shot['source']})"
    return Drawn(file=File(name, title, await blobs.get(context.session, shot["blob"])))
