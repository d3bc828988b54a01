"""Hold calls during talk, and time changes"""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("runs", sa.Column("held", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("runs", sa.Column("owes_answer", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.create_index(op.f("ix_commands_sent_at"), "commands", ["sent_at"], unique=False)
    op.execute(
        "UPDATE commands SET sent_at = created_at WHERE sent_at IS NULL AND state IN ('sent', 'done', 'unknown')"
    )
