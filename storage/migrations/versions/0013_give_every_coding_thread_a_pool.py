"""Give every coding thread a pool: its team's usual one, where its jobs were queued already"""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.execute("update threads set pool = team where kind = 'coder' and pool is null")
