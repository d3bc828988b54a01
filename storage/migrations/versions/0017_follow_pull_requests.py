"""Follow pull requests"""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    follows = op.create_table(
        "follows",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("thread_id", sa.String(), nullable=False),
        sa.Column("address", sa.String(), nullable=False),
        sa.Column("repo", sa.String(), nullable=True),
        sa.Column("branch", sa.String(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.Column("target", sa.String(), nullable=True),
        sa.Column("head", sa.String(), nullable=True),
        sa.Column("since", sa.DateTime(), nullable=True),
        sa.Column("listed_to", sa.DateTime(), nullable=True),
        sa.Column("updated_at", sa.DateTime(), nullable=True),
        sa.Column("noticed_at", sa.DateTime(), nullable=False),
        sa.Column("unread", sa.JSON(), nullable=False),
        sa.Column("comments", sa.JSON(), nullable=False),
        sa.Column("failing", sa.JSON(), nullable=False),
        sa.Column("conflict", sa.String(), nullable=True),
        sa.Column("troubles", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["thread_id"], ["threads.id"], name=op.f("fk_follows_thread_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_follows")),
        sa.UniqueConstraint("thread_id", "address", name=op.f("uq_follows_thread_id_address")),
    )
    with op.batch_alter_table("snapshots", schema=None) as batch_op:
        batch_op.add_column(sa.Column("merge", sa.JSON(none_as_null=True), nullable=True))

    with op.batch_alter_table("threads", schema=None) as batch_op:
        batch_op.add_column(sa.Column("merging", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("link", sa.String(), nullable=True))

    op.bulk_insert(follows, _opened_so_far())


def _opened_so_far() -> list[dict[str, object]]:
    opened = sa.text("""
        SELECT min(c.id) AS id, c.thread_id, c.pull_request AS address, max(s.repo) AS repo, max(c.branch) AS branch,
            max(c.created_at) AS created_at
        FROM changesets c JOIN snapshots s ON s.id = c.snapshot_id
        WHERE c.pull_request IS NOT NULL AND c.branch IS NOT NULL
        GROUP BY c.thread_id, c.pull_request
    """).columns(created_at=sa.DateTime())
    now = datetime.now(UTC).replace(tzinfo=None)
    unread = {"state": "open", "since": now, "noticed_at": now, "unread": ["state", "conversation", "reviews"]}
    untold = {"revision": 0, "comments": [], "failing": [], "troubles": []}
    return [{**row, **unread, **untold} for row in op.get_bind().execute(opened).mappings()]
