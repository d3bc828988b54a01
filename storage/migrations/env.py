from typing import Literal

from alembic import context

from storage.models import Base
from storage.models.base import UtcTime


def _render(kind: str, item: object, _: object) -> str | Literal[False]:
    """Keeps migrations free of imports from the models, which go on changing."""
    return "sa.DateTime()" if kind == "type" and isinstance(item, UtcTime) else False


context.configure(
    context.config.attributes["connection"], target_metadata=Base.metadata, render_as_batch=True, render_item=_render
)
with context.begin_transaction():
    context.run_migrations()
