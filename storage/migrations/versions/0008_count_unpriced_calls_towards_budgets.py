"""Count unpriced calls towards budgets"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    with op.batch_alter_table("spending", schema=None) as batch_op:
        batch_op.add_column(sa.Column("stand_in_nanodollars", sa.BigInteger(), server_default="0", nullable=False))

    # One pass over the calls: a subquery for each row of `spending` would read them all again.
    op.execute(
        """
        UPDATE spending SET stand_in_nanodollars = unpriced.amount FROM (
            SELECT team, date(c.created_at) AS day, requested_by AS person,
                2000 * sum(input_tokens) + 10000 * sum(output_tokens)
                + 100 * sum(cache_read_tokens) + 2500 * sum(cache_write_tokens) AS amount
            FROM model_calls c JOIN runs ON runs.id = run_id JOIN threads ON threads.id = thread_id
            WHERE nanodollars IS NULL GROUP BY team, date(c.created_at), requested_by
        ) AS unpriced
        WHERE spending.team = unpriced.team AND spending.day = unpriced.day AND spending.person = unpriced.person
        """
    )
