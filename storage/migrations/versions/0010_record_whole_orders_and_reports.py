"""Record whole orders, the machine that an approval is for, and a node's report"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    with op.batch_alter_table("commands", schema=None) as batch_op:
        batch_op.add_column(sa.Column("instructed_by", sa.JSON(), nullable=True))
        batch_op.add_column(sa.Column("address", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("host_key", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("uncopied", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("number", sa.Integer(), nullable=True))
        batch_op.add_column(sa.Column("order_id", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("script", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("signer", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("start_by", sa.DateTime(), nullable=True))
        batch_op.add_column(sa.Column("copies", sa.String(), nullable=True))

    # What is under way was sent under its own id, as its bare text, and made its own copies.
    op.execute(
        "UPDATE commands SET order_id = id, script = text, start_by = expires_at, copies = '' WHERE state = 'sent'"
    )

    with op.batch_alter_table("heartbeats", schema=None) as batch_op:
        batch_op.add_column(sa.Column("signer", sa.String(), nullable=True))

    with op.batch_alter_table("plans", schema=None) as batch_op:
        batch_op.add_column(sa.Column("address", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("host_key", sa.String(), nullable=True))

    with op.batch_alter_table("visits", schema=None) as batch_op:
        batch_op.add_column(sa.Column("report", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("answer", sa.String(), nullable=True))
