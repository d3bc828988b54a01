"""Record uploads and repositories"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    with op.batch_alter_table("cards", schema=None) as batch_op:
        batch_op.add_column(sa.Column("upload", sa.JSON(none_as_null=True), nullable=True))

    with op.batch_alter_table("snapshots", schema=None) as batch_op:
        batch_op.add_column(sa.Column("repo", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("repeated_secrets", sa.JSON(), server_default="[]", nullable=False))
