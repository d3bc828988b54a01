"""Add deployments"""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_table(
        "losses",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("visit_id", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("keys", sa.JSON(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column(
            "state",
            sa.Enum("waiting", "accepted", "declined", "withdrawn", name="lossstate", native_enum=False, length=20),
            nullable=False,
        ),
        sa.Column("decided_by", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("fk_losses_run_id")),
        sa.ForeignKeyConstraint(["visit_id"], ["visits.id"], name=op.f("fk_losses_visit_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_losses")),
    )
    with op.batch_alter_table("losses", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_losses_run_id"), ["run_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_losses_visit_id"), ["visit_id"], unique=False)

    op.create_table(
        "deployments",
        sa.Column("command_id", sa.String(), nullable=False),
        sa.Column("visit_id", sa.String(), nullable=False),
        sa.Column("team", sa.String(), nullable=False),
        sa.Column("project", sa.String(), nullable=False),
        sa.Column("server", sa.String(), nullable=False),
        sa.Column("names_commit", sa.Boolean(), nullable=False),
        sa.Column("is_later", sa.Boolean(), nullable=False),
        sa.Column("sent_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["command_id"], ["commands.id"], name=op.f("fk_deployments_command_id")),
        sa.ForeignKeyConstraint(["visit_id"], ["visits.id"], name=op.f("fk_deployments_visit_id")),
        sa.PrimaryKeyConstraint("command_id", name=op.f("pk_deployments")),
    )
    with op.batch_alter_table("deployments", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_deployments_team_project_server_sent_at"),
            ["team", "project", "server", "sent_at"],
            unique=False,
        )

    with op.batch_alter_table("visits", schema=None) as batch_op:
        batch_op.add_column(sa.Column("is_command", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.add_column(sa.Column("is_in_doubt", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch_op.add_column(sa.Column("commit", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("branch", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("project", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("compared", sa.JSON(), server_default="[]", nullable=False))
        batch_op.add_column(sa.Column("look_at", sa.DateTime(), nullable=True))
        batch_op.add_column(sa.Column("merge", sa.JSON(none_as_null=True), nullable=True))
        batch_op.add_column(sa.Column("retried_by", sa.String(), nullable=True))
        batch_op.create_index(batch_op.f("ix_visits_look_at"), ["look_at"], unique=False)

    with op.batch_alter_table("workflow_runs", schema=None) as batch_op:
        batch_op.add_column(sa.Column("material", sa.JSON(none_as_null=True), nullable=True))

    _record_earlier_deployments()


def _record_earlier_deployments() -> None:
    """Those of `ops` visits whose prompt held their workflow's commit."""
    connection = op.get_bind()
    deploying = sa.text("""
        SELECT v.id, c.id AS changeset, c."commit" AS sha, c.branch, coder.target AS project
        FROM visits v
        JOIN threads ops ON ops.id = v.thread_id AND ops.kind = 'ops'
        JOIN visits earlier ON earlier.workflow_id = v.workflow_id AND earlier.number < v.number
        JOIN changesets c ON c.id = earlier.changeset_id AND v.prompt LIKE '%' || c."commit" || '%'
        JOIN threads coder ON coder.id = c.thread_id
        WHERE v.number = (SELECT min(number) FROM visits WHERE thread_id = v.thread_id)
        ORDER BY earlier.number
    """)
    note = sa.text("""
        UPDATE visits SET changeset_id = :changeset, "commit" = :sha, branch = :branch, project = :project
        WHERE id = :id
    """)
    for row in connection.execute(deploying).mappings().all():
        connection.execute(note, dict(row))
    record = sa.text("""
        INSERT INTO deployments (command_id, visit_id, team, project, server, names_commit, sent_at, is_later)
        SELECT c.id, v.id, t.team, v.project, c.server, c.text LIKE '%' || v."commit" || '%', c.created_at, EXISTS (
            SELECT 1 FROM runs own, runs ending
            WHERE own.id = c.run_id AND ending.id = v.run_id AND own.created_at > ending.created_at
        )
        FROM visits v
        JOIN threads t ON t.id = v.thread_id
        JOIN commands c ON c.thread_id = v.thread_id AND c.level != 'read' AND c.state IN ('sent', 'done', 'unknown')
        WHERE v.project IS NOT NULL
    """)
    connection.execute(record)
