"""What stops work whose grounds are out of date."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("casework_streams", sa.Column("outdated", sa.Text(), nullable=True))
    op.add_column("casework_streams", sa.Column("epoch", sa.Integer(), nullable=False, server_default="0"))
    op.create_table(
        "casework_lookups",
        sa.Column("stream", sa.Text(), primary_key=True),
        sa.Column("reader", sa.Text(), primary_key=True),
        sa.Column("call", sa.Text(), primary_key=True),
        sa.Column("status", sa.Text(), nullable=False),
    )
    op.create_index("lookups_by_status", "casework_lookups", ["status"])
    op.create_table(
        "casework_subjects",
        sa.Column("stream", sa.Text(), primary_key=True),
        sa.Column("writer", sa.Text(), primary_key=True),
        sa.Column("call", sa.Text(), primary_key=True),
    )
    op.execute(
        "INSERT INTO casework_lookups (stream, reader, call, status) "
        "SELECT stream, reader, '', 'fresh' FROM casework_readers"
    )
